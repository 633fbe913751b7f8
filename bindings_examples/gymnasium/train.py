"""Learn a Gymnasium environment in a plain loop: python train.py [ENVIRONMENT] [EPISODES]"""

import sys

import gymnasium as gym

import verve_py as verve

env = gym.make(sys.argv[1] if sys.argv[1:] else "CartPole-v1")
agent = verve.Agent.from_spaces(env.observation_space, env.action_space, seed=0)

for episode in range(int(sys.argv[2]) if sys.argv[2:] else 30):
    obs, _ = env.reset(seed=episode)
    action, episode_return, done = agent.update(obs), 0.0, False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(action)
        action = agent.update(obs, reward, terminated=terminated, truncated=truncated)
        episode_return, done = episode_return + reward, terminated or truncated
    print(f"Episode {episode + 1}: return {episode_return:.0f}")

"""The learning measure: train, counting every step, and score frozen copies at checkpoints."""

import copy
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym

# Training seeds its environment once, with the run's seed, which must be outside this range.
EVALUATION_SEEDS = range(1_000_000, 1_000_020)
SCREENING_EPISODE_COUNT = 4
RETENTION_MULTIPLES = (2, 3, 4, 5)
MAX_RETENTION_STEP = 50_000  # Past the first multiple, no later checkpoint is trained for.
MAX_LOSS_FRACTION = 0.2


@dataclass(frozen=True)
class Task:
    """An environment and its checkpoints. Without a `threshold`, every checkpoint is scored."""

    make_env: Callable[[], gym.Env]
    checkpoint_steps: Sequence[int]
    threshold: float | None = None
    used_for_tuning: bool = True


class Checkpoint(NamedTuple):
    step: int
    frozen_return: float
    episode_count: int  # Fewer than `EVALUATION_SEEDS` if the evaluation was abandoned.


class TrainingEpisode(NamedTuple):
    start_step: int
    end_step: int
    total_reward: float


class RunResult(NamedTuple):
    checkpoints: list[Checkpoint]
    threshold_step: int | None
    random_return: float
    scripted_return: float | None
    first_training_return: float | None
    last_training_return: float | None
    cpu_seconds: float  # Agent and environment during training; no construction or evaluation.

    @property
    def worst_later_return(self) -> float | None:
        """The lowest frozen return after `threshold_step`."""
        if self.threshold_step is None:
            return None
        return min(value for step, value, _ in self.checkpoints if step > self.threshold_step)

    @property
    def has_collapsed(self) -> bool:
        """Whether a later checkpoint lost over `MAX_LOSS_FRACTION` of the gain from random play."""
        if self.worst_later_return is None:
            return False
        reached = self.get_frozen_return(self.threshold_step)
        gain = reached - self.random_return
        return reached - self.worst_later_return > MAX_LOSS_FRACTION * gain

    def get_frozen_return(self, step: int) -> float:
        return {each.step: each.frozen_return for each in self.checkpoints}[step]


class Trainer:
    """Trains `agent` through `update`. An episode continues across calls of `train_until`."""

    def __init__(self, env: gym.Env, agent: Any, seed: int) -> None:
        self.step_count, self.cpu_seconds = 0, 0.0
        self.episodes: list[TrainingEpisode] = []
        self._steps = self._generate_steps(env, agent, seed)

    def train_until(self, step: int) -> None:
        start_time = time.process_time()
        while self.step_count < step:
            next(self._steps)
        self.cpu_seconds += time.process_time() - start_time

    def _generate_steps(self, env: gym.Env, agent: Any, seed: int) -> Iterator[None]:
        for reset_seed in itertools.chain([seed], itertools.repeat(None)):
            start_step, total_reward = self.step_count, 0.0
            for reward, is_last in _play_episode(env, agent.update, reset_seed):
                self.step_count += 1
                total_reward += reward
                if is_last:
                    self.episodes.append(TrainingEpisode(start_step, self.step_count, total_reward))
                yield


def run_task(task: Task, create_agent: Callable[[gym.Env], Any], seed: int) -> RunResult:
    """Train one agent on `task`.

    Once the threshold is met at step N, the remaining checkpoints are N's `RETENTION_MULTIPLES`.
    Until then, an evaluation is abandoned if its first episodes score under halfway from random
    play to the threshold. That counts as not met, so it can only delay `threshold_step`.
    """
    if seed in EVALUATION_SEEDS:
        raise ValueError(f"seed {seed} is reserved for evaluation: {EVALUATION_SEEDS}.")
    with task.make_env() as training_env, task.make_env() as env:
        random_return, scripted_return = score_random_player(env), score_scripted_player(env)
        agent = create_agent(training_env)
        trainer = Trainer(training_env, agent, seed)
        checkpoints: list[Checkpoint] = []

        def add_checkpoint(step: int, cutoff: float | None) -> None:
            trainer.train_until(step)
            returns = evaluate_frozen_copy(env, agent, cutoff)
            checkpoints.append(Checkpoint(step, statistics.fmean(returns), len(returns)))

        cutoff = None if task.threshold is None else (random_return + task.threshold) / 2
        threshold_step = None
        for step in task.checkpoint_steps:
            add_checkpoint(step, cutoff)
            _, frozen_return, episode_count = checkpoints[-1]
            is_complete = episode_count == len(EVALUATION_SEEDS)
            if task.threshold is not None and is_complete and frozen_return >= task.threshold:
                threshold_step = step
                for multiple in RETENTION_MULTIPLES:
                    if multiple == RETENTION_MULTIPLES[0] or multiple * step <= MAX_RETENTION_STEP:
                        add_checkpoint(multiple * step, None)
                break
    return RunResult(
        checkpoints,
        threshold_step,
        random_return,
        scripted_return,
        *compute_training_returns(trainer.episodes, trainer.step_count),
        trainer.cpu_seconds,
    )


def evaluate_frozen_copy(env: gym.Env, agent: Any, cutoff: float | None = None) -> list[float]:
    """One return per evaluation seed, or only the screening ones if their mean is < `cutoff`."""
    frozen = copy.deepcopy(agent)
    frozen.learning = False
    # The copy may be in the middle of a training episode, which must not carry over.
    obs, info = env.reset(seed=EVALUATION_SEEDS[0])
    frozen.update(obs, 0.0, truncated=True, dt=info.get("dt"), mask=info.get("action_mask"))
    episodes = generate_returns(env, frozen.update)
    returns = list(itertools.islice(episodes, SCREENING_EPISODE_COUNT))
    if cutoff is None or statistics.fmean(returns) >= cutoff:
        returns += episodes
    return returns


def score_random_player(env: gym.Env) -> float:
    env.action_space.seed(0)

    def sample_action(*_: Any, mask: Any, **__: Any) -> Any:
        return env.action_space.sample(mask)

    return statistics.fmean(generate_returns(env, sample_action))


def score_scripted_player(env: gym.Env) -> float | None:
    """The mean return of `env.get_scripted_action`, or None if `env` has no scripted player."""
    if not hasattr(env, "get_scripted_action"):
        return None
    return statistics.fmean(
        generate_returns(env, lambda obs, *_, **__: env.get_scripted_action(obs))
    )


def compute_training_returns(
    episodes: Sequence[TrainingEpisode], step_count: int
) -> tuple[float | None, float | None]:
    """The mean returns of the finished episodes that overlap the first and the last tenth.

    If no episode ends in the last tenth, the last one that ended stands for it.
    """
    if not episodes:
        return None, None
    first = [each.total_reward for each in episodes if 10 * each.start_step < step_count]
    last = [each.total_reward for each in episodes if 10 * each.end_step > 9 * step_count]
    return statistics.fmean(first), statistics.fmean(last or [episodes[-1].total_reward])


def generate_returns(env: gym.Env, update: Callable[..., Any]) -> Iterator[float]:
    for seed in EVALUATION_SEEDS:
        yield sum(reward for reward, _ in _play_episode(env, update, seed))


def _play_episode(
    env: gym.Env, update: Callable[..., Any], seed: int | None
) -> Iterator[tuple[float, bool]]:
    """Yield each step's reward and whether it is the last, after `update` has received it."""
    obs, info = env.reset(seed=seed)
    action = update(obs, 0.0, dt=info.get("dt"), mask=info.get("action_mask"))
    terminated = truncated = False
    while not (terminated or truncated):
        obs, reward, terminated, truncated, info = env.step(action)
        action = update(
            obs,
            reward,
            terminated=terminated,
            truncated=truncated,
            dt=info.get("dt"),
            mask=info.get("action_mask"),
        )
        yield float(reward), terminated or truncated

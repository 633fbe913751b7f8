"""DQN, Rainbow and curious Rainbow on the tower, against random and scripted baselines."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from verve_py import train
from verve_py.core.arrays import PerHead
from verve_py.rainbow import RainbowSettings
from verve_py.spaces.frame import Frame
from verve_py.studies import Report, held_out, summary
from verve_py.task import Tick
from verve_py.training.member import Member
from verve_tasks.tower import Tower, policies
from verve_tasks.tower.rooms import FIRST_LOCK_FLOOR
from verve_tasks.tower.rules import TowerState

AGENT_SETTINGS = {
    "DQN": RainbowSettings.dqn(),
    "Rainbow": RainbowSettings(),
    "Curious Rainbow": RainbowSettings(curious=True),
}
TRAINING_STEPS, CHECKPOINT_COUNT, TEST_TOWER_COUNT = 60_000, 6, 100


def study(seeds: Sequence[int] = held_out(3), *, quick: bool = False) -> Report:
    """Which agent passes the tower's first locked door: DQN, Rainbow or curious Rainbow?"""
    steps, tower_count = (60, 2) if quick else (TRAINING_STEPS, TEST_TOWER_COUNT)
    floors = {}
    for name in ["DQN"] if quick else AGENT_SETTINGS:
        population = train(
            Tower(),
            "rainbow",
            settings=AGENT_SETTINGS[name],
            seeds=seeds,
            steps=steps,
            every=steps // CHECKPOINT_COUNT,
            measure=partial(evaluate_agent, tower_count=tower_count),
        )
        floors[name], checkpoints = population.measures, population.checkpoints
    return build_report(seeds, checkpoints, floors)


def evaluate_agent(member: Member, tower_count: int) -> jax.Array:
    """Return the final floor of the frozen policy in each of `tower_count` held-out towers."""
    algorithm, hyperparameters = member.config.static, member.config.settings.rates()

    def select_action(state: Any, _: TowerState, time_step: Tick) -> tuple[Any, PerHead]:
        frame = Frame(time_step.observation, time_step.reward, time_step.terminated, learning=False)
        return algorithm.step(hyperparameters, state, frame)

    reset_episode_state = member.state.episode._replace(stack_size=np.int32(0))
    return policies.evaluate_policy(
        select_action, member.state._replace(episode=reset_episode_state), tower_count
    )


def build_report(seeds: Sequence[int], checkpoints: Any, floors: dict[str, Any]) -> Report:
    """Build the report. `floors` maps an agent's name to a (seeds, checkpoints, towers) array."""
    tower_count = next(iter(floors.values())).shape[-1]
    evaluate = jax.jit(policies.evaluate_policy, static_argnums=(0, 2))
    baselines = {
        "Random player": np.asarray(
            evaluate(policies.select_random_action, np.uint32(0), tower_count)
        ),
        "Scripted player": np.asarray(evaluate(policies.select_scripted_action, None, tower_count)),
    }
    report = Report("The tower", seeds, columns=2)
    floor_panel = report.panel("Height", x="training steps", y="mean floor reached")
    door_panel = report.panel(
        "The first locked door", x="training steps", y="share of towers passed"
    )
    for name, reached in floors.items():
        floor_panel.curve(name, reached.mean(axis=-1), checkpoints)
        door_panel.curve(name, (reached > FIRST_LOCK_FLOOR).mean(axis=-1), checkpoints)
    for panel, statistic in (
        (floor_panel, np.mean),
        (door_panel, lambda reached: np.mean(reached > FIRST_LOCK_FLOOR)),
    ):
        panel.level("Random player", statistic(baselines["Random player"]), linestyle=":")

    report.say(
        f"After {checkpoints[-1]:,} steps, with learning off, in {tower_count} held-out "
        "towers. The scripted player reads the state, not the pixels. This is not Unity's "
        "Obstacle Tower, and scores are not comparable."
    )
    final_floors = {name: reached[:, -1] for name, reached in floors.items()}
    final_floors |= {name: reached[None] for name, reached in baselines.items()}
    report.table(
        ["Player", "Mean floor reached", f"Share of towers past floor {FIRST_LOCK_FLOOR}"],
        [
            (
                name,
                summary(reached.mean(axis=1)),
                summary((reached > FIRST_LOCK_FLOOR).mean(axis=1)),
            )
            for name, reached in final_floors.items()
        ],
    )
    return report

"""The public class of the Rainbow agent."""

import os

from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.settings import RainbowSettings
from verve_py.rainbow.state import State, check_state, init_state
from verve_py.rainbow.step import evaluate_policy, override_action, run_step
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.base_agent import BaseAgent


class RainbowAgent(BaseAgent[RainbowSettings, State]):
    """Learns from pixels, or from plain sensors, with a deep Q-network. Call `update` once a frame.

    Any field of `RainbowSettings`, such as `curious`, may be given to the constructor by name.
    """

    kind = "rainbow"
    learner = Algorithm(
        RainbowSettings,
        StaticConfig.from_layout,
        init_state,
        run_step,
        evaluate_policy,
        check_state,
        override=override_action,
        one_kernel=False,
        uses_image_input=True,
        optional_field="replay",
    )

    def save(self, path: str | os.PathLike[str], *, replay: bool = True) -> None:
        """Write the agent as XML. If this fails, a file already at `path` stays intact.

        With `replay`, the file includes the replay buffer, and training resumes exactly. Without,
        it is far smaller and has the same policy, but the buffer refills before training resumes.
        """
        self._definition.save(path, *self._take_snapshot(include_optional=replay))

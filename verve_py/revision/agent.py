"""The public class of the revising agent."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from verve_py.revision.config import StaticConfig
from verve_py.revision.initial_rules import insert_rules
from verve_py.revision.rule import Rule
from verve_py.revision.rule_set import LabelMap, RuleSet
from verve_py.revision.settings import RevisionSettings
from verve_py.revision.state import State, check_state, init_state
from verve_py.revision.step import evaluate_policy, override_action, run_step
from verve_py.revision.upgrade import MIGRATIONS
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.base_agent import BaseAgent
from verve_py.spaces.declarations import ActionDeclaration, SensorDeclaration

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RevisingAgent(BaseAgent[RevisionSettings, State]):
    """Q-learning over an adaptive partition of the observation space, readable as rules.

    It starts with overgeneral rules, and adds more specific ones where action values are tied.
    Call `update` once a frame. Any field of `RevisionSettings` may be given by name.
    """

    kind = "revising"
    learner = Algorithm(
        RevisionSettings,
        StaticConfig.from_layout,
        init_state,
        run_step,
        evaluate_policy,
        check_state,
        override=override_action,
        migrations=MIGRATIONS,
    )

    def __init__(
        self,
        sensors: SensorDeclaration = None,
        actions: ActionDeclaration = (),
        *,
        rules: Iterable[Rule] | None = None,
        **keywords: Any,
    ) -> None:
        """Build and compile an agent with one rule for each action, plus any initial `rules`."""
        super().__init__(sensors, actions, **keywords)
        if rules is not None:
            labels = LabelMap(self.description, self.blueprint)
            self.state = insert_rules(self.blueprint, labels, self._runner.get_state(), rules)

    def rules(self) -> list[Rule]:
        """Return every rule, the most general first. A Q-value is the sum of those that match."""
        return self._get_rule_set().list_rules()

    def explain(self) -> str:
        """Return the rules as text, one line for each region, as `verve inspect` prints them."""
        return "\n".join(self._get_rule_set().format_lines())

    def splits(self) -> dict[str, int]:
        """Return the number of regions that have been split along each sensor."""
        return self._get_rule_set().count_splits()

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        x: str | None = None,
        y: str | None = None,
        at: Mapping[str, float] | None = None,
    ) -> "Figure":
        """Plot the regions over two sensors, and write the figure to `path` if it is given.

        `x` and `y` default to the sensors split most often. The others are fixed at their values
        in `at`, or else at their medians.
        """
        from verve_py.revision.plot import plot_regions

        return plot_regions(self._get_rule_set(), path, x=x, y=y, at=at)

    def _get_rule_set(self) -> RuleSet:
        with self._get_lock():
            return RuleSet(self.description, self.blueprint, self._runner.get_state())

"""A revising agent's rules on the host, in the user's names and units."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import numpy.typing as npt

from verve_py.revision.config import StaticConfig
from verve_py.revision.regions import RegionRules, Split
from verve_py.revision.rule import Condition, Rule, format_condition
from verve_py.revision.state import State
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import iter_labelled_scalars
from verve_py.storage.record import AgentDescription

FloatArray = npt.NDArray[np.float64]


class LabelMap:
    """The names and offsets of an agent's sensors, and the labels of its actions."""

    def __init__(self, description: AgentDescription, config: StaticConfig) -> None:
        self.sensors = description.sensor_specs
        self.offsets = dict(zip(self.sensors, description.offsets.values, strict=True))
        # Each head's actions, as `update` returns them.
        self.actions: dict[str, list[Any]] = {}
        for head, (name, item) in enumerate(iter_labelled_scalars(description.actions, "action")):
            if isinstance(item.spec, Discrete):
                numbered = [item.start + index for index in range(item.spec.size)]
                self.actions[name] = list(item.value_names or numbered)
            else:
                self.actions[name] = config.heads.get_levels(head).tolist()

    def get_sensor_index(self, sensor: str) -> int:
        if sensor not in self.sensors:
            names = ", ".join(map(repr, list(self.sensors)[:20])) or "none"
            raise ValueError(f"There is no sensor {sensor!r}. The sensors are: {names}.")
        return list(self.sensors).index(sensor)

    def is_discrete(self, sensor: str) -> bool:
        return isinstance(self.sensors[sensor], Discrete)

    def get_action(self, head: str, index: int) -> Any:
        """Return an action in the form of `Rule.action`."""
        action = self.actions[head][index]
        return action if len(self.actions) == 1 else {head: action}

    def format_action(self, head: str, index: int) -> str:
        action = self.actions[head][index]
        if isinstance(action, str):
            return action if len(self.actions) == 1 else f"{head} {action}"
        return f"{head} {action:.4g}" if isinstance(action, float) else f"{head} {action}"


class Region(NamedTuple):
    """A box of observations. `bounds` maps each tested sensor to the interval (low, high]."""

    row: int  # In the tables of `RegionTree`.
    bounds: dict[str, tuple[float, float]]
    weights: FloatArray
    is_leaf: bool


class RuleSet:
    """A snapshot of an agent's rules. Reading one compiles nothing."""

    def __init__(self, description: AgentDescription, config: StaticConfig, state: State) -> None:
        self.labels = LabelMap(description, config)
        state = jax.device_get(state)
        tree, region_count = state.regions, int(state.regions.size)
        self._splits: Any = Split(*np.array(tree.splits[:region_count], float).T)
        self._rules: Any = RegionRules(*np.array(tree.rules[:region_count], float).swapaxes(0, 1))
        self._rules.value[:, 0] += tree.value_offset  # On the first head, as for an initial rule.
        observations, is_masked = state.replay.get_columns(config)
        offsets = description.offsets.values
        # Those in the replay buffer, one to a row.
        self.observations: FloatArray = observations[:, : len(offsets)] + np.array(offsets)
        self._is_action = config.heads.is_action
        self._was_masked = is_masked.any(axis=0)

    def list_rules(self) -> list[Rule]:
        """Return every rule, the most general first."""
        return [
            Rule(
                conditions,
                self.labels.get_action(name, index),
                region.weights[head, index].item(),
                int(self._rules.updates[region.row, head, index]),
                self._rules.variance[region.row, head, index].item(),
                self._rules.influence[region.row, head, index].item(),
            )
            for region in self.regions
            for conditions in [self._get_conditions(region)]
            for head, name, index in self._enumerate_actions()
        ]

    def count_splits(self) -> dict[str, int]:
        """Return the number of regions that have been split along each sensor."""
        split_sensors = self._splits.sensor[self._splits.left_child > 0]
        return {
            name: int((split_sensors == index).sum())
            for index, name in enumerate(self.labels.sensors)
        }

    def format_lines(self) -> Iterator[str]:
        """Yield each region's rules as one line. A star marks a leaf's greedy action."""
        labels = self.labels
        for region in self.regions:
            conditions = " and ".join(
                format_condition(name, condition, is_discrete=labels.is_discrete(name))
                for name, condition in self._get_conditions(region).items()
            )
            greedy_actions = self.get_greedy_actions(region)
            is_listed = self._infer_action_mask(region) | (region.weights != 0)
            weights = ", ".join(
                f"{labels.format_action(name, index)} {region.weights[head, index]:+.3g}"
                + "*" * (region.is_leaf and index == greedy_actions[head])
                for head, name, index in self._enumerate_actions()
                if is_listed[head, index]
            )
            yield f"if {conditions}: {weights}" if conditions else f"always: {weights}"

    def get_greedy_actions(self, region: Region) -> list[int]:
        """Return the index of each head's greedy action."""
        values = np.where(self._infer_action_mask(region), self._rules.value[region.row], -np.inf)
        return values.argmax(axis=1).tolist()  # type: ignore[no-any-return]

    def get_value(self, region: Region) -> float:
        values, actions = self._rules.value[region.row], self.get_greedy_actions(region)
        return float(values[range(len(actions)), actions].sum())

    @cached_property
    def regions(self) -> list[Region]:
        """All regions, in breadth-first order."""
        names, values, splits = list(self.labels.sensors), self._rules.value, self._splits
        regions = [Region(0, {}, values[0], is_leaf=not splits.left_child[0])]
        for row, bounds, _, is_leaf in regions:  # The list is also the queue.
            if is_leaf:
                continue
            name, left_child = names[int(splits.sensor[row])], int(splits.left_child[row])
            threshold = splits.threshold[row].item() + self.labels.offsets[name]
            low, high = bounds.get(name, (-np.inf, np.inf))
            intervals = (low, min(threshold, high)), (max(threshold, low), high)
            for child, interval in enumerate(intervals, left_child):
                weights, child_bounds = values[child] - values[row], bounds | {name: interval}
                regions.append(Region(child, child_bounds, weights, not splits.left_child[child]))
        return regions

    def _infer_action_mask(self, region: Region) -> npt.NDArray[np.bool_]:
        """Flag the actions known to be legal somewhere in `region`, or all if a head has none."""
        is_legal = self._is_action & (~self._was_masked | (self._rules.updates[region.row] > 0))
        return np.array(is_legal | (self._is_action & ~is_legal.any(axis=1, keepdims=True)), bool)

    def _enumerate_actions(self) -> Iterator[tuple[int, str, int]]:
        """Yield (head index, head name, action index)."""
        for head, (name, actions) in enumerate(self.labels.actions.items()):
            for index in range(len(actions)):
                yield head, name, index

    def _get_conditions(self, region: Region) -> dict[str, Condition]:
        conditions: dict[str, Condition] = {}
        for name, (low, high) in region.bounds.items():
            spec = self.labels.sensors[name]
            if isinstance(spec, Discrete):
                start = self.labels.offsets[name]
                first = int(max(np.floor(low) + 1, start))
                last = int(min(np.floor(high), start + spec.size - 1))
                conditions[name] = first if first == last else (first, last)
            else:
                conditions[name] = (
                    None if low == -np.inf else low,
                    None if high == np.inf else high,
                )
        return conditions

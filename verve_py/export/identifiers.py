"""Converts user-supplied names to C identifiers and comments, escaped so that none becomes code."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import (
    EntitySpace,
    ScalarSpace,
    iter_labelled_scalars,
    iter_labelled_sensors,
)
from verve_py.storage.record import AgentDescription

_MAX_NAME_LENGTH = 32
_MAX_COMMENT_LENGTH = 60
# An exported header with one of these names would shadow the system's in the include path.
_SYSTEM_HEADERS = re.compile(
    "assert|complex|ctype|endian|errno|features|fenv|float|inttypes|limits|locale|malloc|math|"
    "memory|pthread|sched|setjmp|signal|std(arg|bool|def|int|io|lib)|strings?|threads|time|unistd|"
    "wchar|wctype|windows",
    re.IGNORECASE,
)


def check_name(name: str) -> None:
    """Raise ValueError unless `name` is valid as a C identifier prefix and as a file stem."""
    if len(name) > _MAX_NAME_LENGTH or not re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*", name):
        raise ValueError(
            f"The name must be up to {_MAX_NAME_LENGTH} ASCII letters, digits and single inner "
            f"underscores, and start with a letter, got {name!r:.60}."
        )
    if _SYSTEM_HEADERS.fullmatch(name):
        raise ValueError(f"The name {name!r} conflicts with the system header {name.lower()}.h.")


def generate_constants(
    prefix: str,
    description: AgentDescription,
    stat_names: Iterable[str],
    action_value_counts: Sequence[int],
) -> str:
    """Return an enumerator for each sensor, named value, head, discrete action and statistic."""
    enum, mask_offset, sensor_index = _EnumBuilder(prefix), 0, 0
    for label, sensor in iter_labelled_sensors(description.sensors):
        if isinstance(sensor, EntitySpace):
            sensor_index = _add_entity_list(enum, label, sensor, sensor_index)
        else:
            _add_scalar(enum, "SENSOR", [label], sensor_index, sensor)
        sensor_index += 1
    for head_index, (label, item) in enumerate(
        iter_labelled_scalars(description.actions, "action")
    ):
        enum.add_member("ACTION", [label], head_index, _describe_values(label, item))
        if isinstance(item.spec, Discrete):
            enum.add_member("MASK", [label], mask_offset, "its offset in an action mask")
            mask_offset += item.spec.size
        if action_value_counts:
            value_offset, count = (
                sum(action_value_counts[:head_index]),
                action_value_counts[head_index],
            )
            enum.add_member("VALUE", [label], value_offset, "its offset in the action values")
            if not isinstance(item.spec, Discrete):
                enum.add_member("LEVELS", [label], count, "the number of its action values")
        head = [] if item is description.actions else [label]
        for index, action_name in enumerate(item.value_names):
            enum.add_member("OPTION", [*head, action_name], index, _escape_comment(action_name))
    for index, stat_name in enumerate(stat_names):
        enum.add_member("STAT", [stat_name], index, "an index in the stats array")
    return "\n".join(enum.lines)


class _EnumBuilder:
    """Collects enumerators. A duplicate identifier gets the suffix _2, _3 and so on."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._use_counts: dict[str, int] = {}
        self.lines: list[str] = []

    def add_member(self, category: str, labels: Iterable[str], value: int, comment: str) -> None:
        stem = name = "_".join([self._prefix, category, *map(_sanitize_identifier, labels)])
        while name in self._use_counts:
            self._use_counts[stem] += 1
            name = f"{stem}_{self._use_counts[stem]}"
        self._use_counts[name] = 1
        self.lines.append(f"    {name} = {value}, /* {comment} */")


def _add_scalar(
    enum: _EnumBuilder, category: str, labels: list[str], index: int, item: ScalarSpace
) -> None:
    enum.add_member(category, labels, index, _describe_values(labels[-1], item))
    for value, value_name in enumerate(item.value_names):
        enum.add_member("READING", [*labels, value_name], value, _escape_comment(value_name))


def _add_entity_list(enum: _EnumBuilder, label: str, space: EntitySpace, start: int) -> int:
    """Add the constants of the list at index `start`, and return the index of its count."""
    stride, comment = len(space.fields), _escape_comment(label)
    count_index = start + stride * space.max_count
    enum.add_member("SENSOR", [label], start, f"{comment}: entity i starts at this + i * STRIDE")
    enum.add_member("COUNT", [label], count_index, "the index of the number of entities")
    enum.add_member("MAX_COUNT", [label], space.max_count, "the largest number of entities")
    enum.add_member("STRIDE", [label], stride, "the length of one entity")
    for index, (field, item) in enumerate(space.fields.items()):
        _add_scalar(enum, "FIELD", [label, field or "value"], index, item)
    return count_index


def _sanitize_identifier(text: str) -> str:
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Z0-9]+", ascii_text.upper()[:_MAX_NAME_LENGTH])) or "X"


def _escape_comment(text: str) -> str:
    """Return `text` with code points for characters that could end a comment or form a trigraph."""
    truncated = text if len(text) <= _MAX_COMMENT_LENGTH else text[:_MAX_COMMENT_LENGTH] + "..."
    return re.sub(r"[^ \w.,:;!#%&'()+=<>@\[\]-]", _format_code_point, truncated, flags=re.ASCII)


def _format_code_point(match: re.Match[str]) -> str:
    return f"<U+{ord(match[0]):04X}>"


def _describe_values(label: str, item: ScalarSpace) -> str:
    spec = item.spec
    if isinstance(spec, Discrete):
        values = f"an integer from {item.start:.0f} to {item.start + spec.size - 1:.0f}"
    else:
        bounds = [("from", spec.low), ("up to", spec.high)]
        phrases = [f"{word} {bound:.9g}" for word, bound in bounds if bound is not None]
        values = " ".join(["an angle" if spec.circular else "a number", *phrases])
    return f"{_escape_comment(label)}: {values}"

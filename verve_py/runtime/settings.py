"""Validates an algorithm's settings, and converts them to and from the strings in a file."""

import dataclasses
import difflib
import typing
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from verve_py.runtime.algorithm import AlgorithmSettings

SettingsT = TypeVar("SettingsT", bound=AlgorithmSettings)

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


def replace_settings(settings: SettingsT, changes: Mapping[str, Any]) -> SettingsT:
    """Return a copy of `settings` with the fields in `changes` replaced."""
    _check_field_names(type(settings), changes)
    return dataclasses.replace(settings, **changes)


def check_limits(settings: object, limits: Mapping[str, tuple[Any, float, float]]) -> None:
    """Check each field against its `(Integral or Real, low, high)`, and raise ValueError."""
    for name, (number_type, low, high) in limits.items():
        value = getattr(settings, name)
        has_valid_type = isinstance(value, number_type) and not isinstance(value, bool)
        if not (has_valid_type and low <= value <= high):
            expected = "whole number" if number_type is Integral else "number"
            raise ValueError(f"{name} must be a {expected} from {low} to {high}, got {value!r}.")


def format_settings(settings: AlgorithmSettings) -> dict[str, str]:
    """Return each field as the string that a file stores."""
    field_types = typing.get_type_hints(type(settings))
    texts = {}
    for field in dataclasses.fields(settings):
        field_type, value = field_types[field.name], getattr(settings, field.name)
        text = str(field_type(value) if field_type in (bool, int, float) else value)
        texts[field.name] = text.lower() if field_type is bool else text
    return texts


def parse_settings(settings_type: type[SettingsT], texts: Mapping[str, str]) -> SettingsT:
    """Invert `format_settings`. An omitted field keeps its default."""
    _check_field_names(settings_type, texts)
    field_types = typing.get_type_hints(settings_type)
    values = {name: _parse_field(name, field_types[name], text) for name, text in texts.items()}
    return settings_type(**values)


def _parse_field(name: str, field_type: Any, text: str) -> Any:
    literals = {str(literal).lower(): literal for literal in typing.get_args(field_type)}
    choices = _BOOLEANS if field_type is bool else literals
    try:
        return choices[text.strip().lower()] if choices else field_type(text)
    except (KeyError, ValueError):
        expected = f"one of {', '.join(choices)}" if choices else f"of type {field_type.__name__}"
        raise ValueError(f"The setting {name!r} must be {expected}, got {text!r:.60}.") from None


def _check_field_names(settings_type: type[AlgorithmSettings], names: Iterable[str]) -> None:
    fields = [field.name for field in dataclasses.fields(settings_type)]
    for name in names:
        if name not in fields:
            matches = difflib.get_close_matches(name, fields, n=1, cutoff=0.75)
            hint = (
                f"Did you mean {matches[0]!r}?" if matches else f"There are: {', '.join(fields)}."
            )
            raise ValueError(f"There is no setting {name!r:.60}. {hint}")

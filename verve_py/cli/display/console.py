"""The terminal console, and number formatting."""

from rich.console import Console


def create_console() -> Console:
    """Return a console with markup disabled, because names and paths come from users."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def format_number(number: float) -> str:
    # Adding 0 converts -0.0 to 0.0.
    return f"{number:,.0f}" if abs(number) >= 100 else f"{round(number, 2) + 0:.3g}"


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

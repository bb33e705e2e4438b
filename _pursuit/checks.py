"""Argument validation. Each `ValueError` names the parameter, its value and the valid values."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


def format_unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return the error message for a `name` that is not in `known`, with the closest match.

    >>> format_unknown_name("agent", "chasr", ["chaser", "spring"])
    "Unknown agent 'chasr'. Did you mean 'chaser'? Choose from: chaser, spring."
    """
    known = list(known)
    matches = difflib.get_close_matches(str(name).lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    choices = sanitize_text(", ".join(known)) or "(none)"
    return f"Unknown {kind} {name!r}.{hint} Choose from: {choices}."


def sanitize_text(text: object) -> str:
    """Return `text` with "?" for each control character, so that it is safe to print."""
    return "".join(character if character.isprintable() else "?" for character in str(text))


def check_choice(kind: str, name: Any, known: Iterable[str]) -> None:
    """Raise unless `name` is in `known`. `kind` labels the parameter in the message."""
    if name not in (known := list(known)):
        raise ValueError(format_unknown_name(kind, name, known))


def check_boolean(name: str, value: Any) -> None:
    """Raise unless `value`, of the parameter `name`, equals True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def check_integer(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Raise unless `value`, of the parameter `name`, is an integer in [`low`, `high`]."""
    if type(value) is int and low <= value <= high:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be an integer, got {value!r}.")
    check_number(name, value, low, high)


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Raise unless `value`, of the parameter `name`, is a finite number in [`low`, `high`]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    if not low <= float(value) <= high:
        limits = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be {limits}, got {value}.")

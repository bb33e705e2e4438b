"""Recognise the classes of optional libraries without importing them."""

from typing import Any


def is_instance_by_name(value: Any, package: str, name: str) -> bool:
    """Return whether `value` is an instance of the class `name` of `package`."""
    bases = ((base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__)
    return (package, name) in bases

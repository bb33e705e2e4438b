"""The parts of the zoo that the lab uses, importable even if the user has an `agents` package."""

from typing import TYPE_CHECKING

from _pursuit.zoo import is_shadowed

if TYPE_CHECKING or not is_shadowed():
    from agents.catalogue import *  # noqa: F403
else:
    from _pursuit.zoo.catalogue import *  # noqa: F403

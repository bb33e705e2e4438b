"""The agent zoo. `agents.make(name, env)` builds any installed agent, built-in or third-party."""

import sys

from _pursuit import zoo as _zoo
from pursuit_env.policies.policy import Policy
from pursuit_env.policies.resolver import get_plugins
from pursuit_env.policies.resolver import make_agent as make

__all__ = ["Policy", "make", "names"]

# This package hides a user's `agents` directory that has no `__init__.py`. Keep its modules importable.
__path__ = _zoo.PackagePath()  # type: ignore[assignment]
if _zoo.is_shadowed():
    sys.meta_path.insert(0, _zoo.RedirectingImporter())


def names() -> list[str]:
    """Return the names of the installed agents."""
    return list(get_plugins())

"""Choose the backend for a third-party environment."""

from collections.abc import Callable, Sequence
from typing import Any

from _pursuit.checks import check_integer, format_unknown_name
from pursuit_env.policies.resolver import import_object
from pursuit_lab.evaluation.backends.jaxmarl import JaxMarlBackend
from pursuit_lab.evaluation.backends.pettingzoo import PettingZooBackend
from pursuit_lab.evaluation.backends.third_party import ThirdPartyBackend
from pursuit_lab.evaluation.backends.torchrl import unwrap_torchrl
from pursuit_lab.evaluation.backends.vmas import VmasBackend

BACKENDS = (VmasBackend, JaxMarlBackend, PettingZooBackend)
_OPTIONS = ("positions", "place", "observe", "max_cycles")


def create_backend(
    env: Callable[[], Any] | str,
    team_agents: Sequence[str] | None = None,
    prey_agents: Sequence[str] | None = None,
    channels: Any = None,
    wrapper: Callable[[Any], Any] | None = None,
    **options: Any,
) -> ThirdPartyBackend:
    """Return the backend for `evaluate`'s arguments of these names."""
    for option in options.keys() - set(_OPTIONS):
        raise TypeError(
            format_unknown_name("option for a third-party environment", option, _OPTIONS)
        )
    if (max_cycles := options.pop("max_cycles", None)) is not None:
        check_integer("max_cycles", max_cycles, 1)
    factory = import_object(env) if isinstance(env, str) else env
    if not callable(factory) or hasattr(factory, "step") != isinstance(factory, type):
        raise TypeError(f"env takes a function that makes the environment, got {factory!r}.")

    def make_env() -> Any:
        instance = unwrap_torchrl(factory())
        return wrapper(instance) if wrapper else instance

    instance = make_env()
    for backend_class in BACKENDS:
        if backend_class.supports(instance):
            backend = backend_class(instance, make_env, options)
            backend.assign_roles(team_agents, prey_agents, max_cycles)
            if channels is not None:
                backend.declare_channels(channels)
            return backend
    raise TypeError(
        "env must make an environment of PettingZoo, VMAS or JaxMARL, or one of Gymnasium with a "
        f"tuple of action spaces, got {type(instance).__name__}."
    )

"""Resolve a policy specification: a plugin name, a weights path, `"module:name"` or a callable.

Built-in and third-party agents are both discovered through entry points, and so is the weights loader.
"""

import functools
import importlib
import inspect
import os
import sys
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from _pursuit import zoo
from _pursuit.checks import check_choice, format_unknown_name
from _pursuit.storage import PathLike
from pursuit_env.game.actions import make_action_space
from pursuit_env.policies.adapters import (
    CompositePolicy,
    FunctionPolicy,
    PerAgentPolicy,
    SingleAgentPolicy,
    copy_stateful_policy,
    per_agent,
)
from pursuit_env.policies.frameworks.registry import adapt_player, is_model_pair
from pursuit_env.policies.policy import EnvOrConfig, Policy, PolicyFunction, get_config

AGENT_GROUP, LOADER_GROUP = "pursuit_collab.agents", "pursuit_collab.loaders"

type PolicySpec = (
    PathLike | PolicyFunction | type[Policy] | per_agent | Sequence[Any] | Mapping[str, Any]
)


class PluginError(ImportError):
    """A plugin is registered but cannot be loaded."""


def get_plugins() -> dict[str, EntryPoint]:
    """Return the agents' entry points by name. A built-in agent overrides a third party's."""
    return _find_entry_points(AGENT_GROUP)


@functools.cache
def _find_entry_points(group: str) -> dict[str, EntryPoint]:
    entries = sorted(entry_points(group=group), key=lambda entry: (entry.name, _is_builtin(entry)))
    return {entry.name: entry for entry in entries}


def _is_builtin(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == "pursuit-collab"


def load_plugin(name: str, group: str = AGENT_GROUP) -> Callable[..., Any]:
    """Import the factory `name`. `factory(env, seed=..., **options)` returns a policy."""
    if name not in (plugins := _find_entry_points(group)):
        raise ValueError(format_unknown_name("agent", name, plugins))
    entry = plugins[name]
    try:
        if _is_builtin(entry):
            return getattr(zoo.import_module(entry.module), entry.attr)
        return entry.load()
    except Exception as error:
        package = entry.dist.name if entry.dist else "an unknown package"
        raise PluginError(
            f"The agent plugin {name!r} ({entry.value}, from {package}) is broken: "
            f"{type(error).__name__}: {error}"
        ) from error


def get_plugin_parameters(name: str, group: str = AGENT_GROUP) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of the factory `name`, whose annotations may be unresolvable."""
    factory = load_plugin(name, group)
    return inspect.signature(factory, annotation_format=Format.FORWARDREF).parameters


def make_agent(name: str, env: EnvOrConfig, *, seed: int | None = None, **options: Any) -> Policy:
    """Return the policy of the agent plugin `name`. `pursuit-collab agents` lists the names.

    Args:
        env: The environment, or its `Config`.
        seed: The seed of the policy's random numbers.
        options: Keyword arguments for the plugin's factory.
    """
    return _call_factory(name, AGENT_GROUP, env, seed, options)


def _call_factory(
    name: str, group: str, env: EnvOrConfig, seed: int | None, options: dict[str, Any]
) -> Policy:
    parameters = get_plugin_parameters(name, group)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for option in options.keys() - parameters.keys():
            raise TypeError(format_unknown_name(f"{name} option", option, list(parameters)[1:]))
    policy = load_plugin(name, group)(env, seed=seed, **options)
    if not callable(policy):
        raise PluginError(f"The agent plugin {name!r} is broken: it made {policy!r}, not a policy.")
    if isinstance(policy, Policy):
        return policy
    return FunctionPolicy(policy, env, getattr(policy, "side", "predator"), seed)


def get_policy_name(spec: PolicySpec) -> str:
    """Return the display name of `spec`, for tables and messages."""
    while isinstance(spec, Policy) and "function" in vars(spec):  # Unwrap adapters.
        spec = vars(spec)["function"]
    if isinstance(spec, str | os.PathLike):
        return os.fspath(spec)
    if isinstance(spec, Sequence):
        spec = spec[:1] if is_model_pair(spec) else spec
        return " + ".join(map(get_policy_name, spec))
    if isinstance(spec, Mapping):
        return " + ".join(dict.fromkeys(map(get_policy_name, spec.values())))
    return getattr(spec, "__name__", type(spec).__name__)


def is_weights_path(spec: PolicySpec) -> bool:
    """Return whether `spec` is a path to a weights file or a run directory."""
    if isinstance(spec, str):
        return spec not in get_plugins() and (Path(spec).exists() or os.sep in spec)
    return isinstance(spec, os.PathLike)


def is_import_path(spec: Any) -> bool:
    """Return whether `spec` is a `"module:name"` string, as opposed to `"plugin:opponent"`."""
    if not isinstance(spec, str) or ":" not in spec or is_weights_path(spec):
        return False
    name = spec.partition(":")[0]
    return not (name in get_plugins() and "against" in get_plugin_parameters(name))


def as_policy(
    player: PolicySpec,
    env: EnvOrConfig,
    side: str = "predator",
    seed: int | None = None,
    any_rules: bool = False,
    **options: Any,
) -> Policy:
    """Return the `Policy` that `player` specifies for `side`, which is `"predator"` or `"prey"`.

    Args:
        player: A plugin name; a weights file or run directory; `"maddpg-prey:spring"` for the prey
            trained against Spring; `"module:name"`; a `Policy` instance or subclass; any callable
            or torch module; a `per_agent` function; a loaded model of Stable-Baselines3, TorchRL,
            RLlib or flax; or a list with one of these per agent. In a dict by agent, a callable
            gets only that agent's observations.
        env: The environment, or its `Config`.
        seed: The seed of a policy that this call constructs.
        any_rules: Whether weights may run under other rules than those they were trained with.
        options: Keyword arguments for the plugin or the `Policy` subclass.
    """
    spec: Any = player
    group = AGENT_GROUP
    if is_weights_path(spec):
        spec, group, options["weights"] = "weights", LOADER_GROUP, spec
    elif is_import_path(spec):
        spec = import_object(spec)
    elif isinstance(spec, str) and ":" in spec:
        spec, _, options["against"] = spec.partition(":")
    if not isinstance(spec, str | Policy):
        space = make_action_space(get_config(env))
        spec = adapt_player(spec, dict.fromkeys(get_side_agents(env, side), space))
    if isinstance(spec, str):
        context = {"side": side, "any_rules": any_rules}
        names = context.keys() & get_plugin_parameters(spec, group)
        options = {name: context[name] for name in names} | options
        policy = _call_factory(spec, group, env, seed, options)
    elif isinstance(spec, Policy):
        policy = spec.adapt_to(get_config(env), any_rules)
    elif isinstance(spec, type) and issubclass(spec, Policy):
        policy = spec(env, seed=seed, **options)
    elif isinstance(spec, per_agent):
        policy = PerAgentPolicy(spec, env, side, seed)
    elif isinstance(spec, list | tuple):
        policy = _resolve_composite(spec, env, side, seed, any_rules)
    elif isinstance(spec, Mapping):
        policy = _resolve_composite(
            _list_policies(spec, env, side, seed), env, side, seed, any_rules
        )
    elif callable(spec):
        policy = FunctionPolicy(spec, env, side, seed)
    else:
        raise TypeError(f"Expected an agent's name or a callable policy, got {player!r}.")
    if policy.side != side:
        name = get_policy_name(player)
        raise ValueError(f"{name} plays the {policy.side} side, but was given the {side} side.")
    return policy


def get_side_agents(env: EnvOrConfig, side: str) -> Sequence[str]:
    """Return the names of the agents on `side`."""
    return get_config(env).agents[get_config(env).side(side)]


def _list_policies(
    players: Mapping[str, Any], env: EnvOrConfig, side: str, seed: int | None
) -> list[PolicySpec]:
    """Return the entries of a dict by agent in slot order, with each callable bound to its slot."""
    config, names, specs = get_config(env), get_side_agents(env, side), []
    check_agent_keys(players, names, config.agents)
    for slot, name in enumerate(names):
        spec = import_object(players[name]) if is_import_path(players[name]) else players[name]
        if not isinstance(spec, Policy | type):
            spec = adapt_player(spec, {name: make_action_space(config)}, True, names)
            if callable(spec):
                spec = SingleAgentPolicy(copy_stateful_policy(spec), env, side, seed, slot)
        specs.append(spec)
    return specs


def check_agent_keys(
    players: Mapping[str, Any], required: Iterable[str], all_agents: Sequence[str]
) -> None:
    """Raise unless the dict `players` has each `required` agent, and no key outside `all_agents`."""
    for agent in players:
        check_choice("agent in the dict of policies", agent, all_agents)
    if missing := [agent for agent in required if agent not in players]:
        raise ValueError(f"The dict of policies has none for {', '.join(missing)}.")


def _resolve_composite(
    specs: Sequence[PolicySpec], env: EnvOrConfig, side: str, seed: int | None, any_rules: bool
) -> Policy:
    names = get_side_agents(env, side)
    if len(specs) != len(names) or None in specs:
        count = sum(spec is not None for spec in specs)
        raise ValueError(f"A list takes one player for each of {', '.join(names)}, got {count}.")
    keys = [spec if isinstance(spec, str) else id(spec) for spec in specs]
    unique = dict(zip(keys, specs))
    policies = {key: as_policy(spec, env, side, seed, any_rules) for key, spec in unique.items()}
    return CompositePolicy([policies[key] for key in keys], seed)


def import_object(spec: str) -> Any:
    """Import the object that `spec`, a `"module:name"` string, refers to."""
    module, _, name = spec.partition(":")
    if not {"", os.getcwd()} & set(sys.path):
        sys.path.insert(0, os.getcwd())  # `python -m` also searches the working directory first.
    try:
        return getattr(importlib.import_module(module.removesuffix(".py")), name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"Cannot load {spec!r}: {error}.") from None

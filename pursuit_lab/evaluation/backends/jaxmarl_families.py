"""Where each family of JaxMARL keeps its channels. This module is imported only for JaxMARL."""

from typing import Any, NamedTuple

import numpy as np

from _pursuit.classes import is_instance_by_name


class Family(NamedTuple):
    """The fields of a state, each with one row per agent, and then perhaps rows for other bodies."""

    name: str
    bodies: tuple[str, ...]
    position: str
    channels: dict[str, tuple[str, ...]]
    idle_action: int
    velocity: str | None = None
    time_step: float = 1.0  # converts the velocity to a displacement
    arena: np.ndarray | None = None
    cells: np.ndarray | None = None  # of a grid world: those that an agent can stand on
    is_nested: bool = False  # whether the fields are in `state.state`


def find_family(env: Any) -> Family | None:
    """Return the description of `env`, if it is from MPE, SMAX or Overcooked."""
    channels: dict[str, tuple[str, ...]]
    if is_instance_by_name(env, "jaxmarl", "SimpleMPE"):
        bodies, arena = (*env.agents, *env.landmarks), np.array([[0.0, 0.0], [1.0, 1.0]])
        channels = {} if np.all(env.silent) else {"message": ("c",)}
        return Family(env.name, bodies, "p_pos", channels, 0, "p_vel", env.dt, arena)
    is_nested = is_instance_by_name(env, "jaxmarl", "EnemySMAX")
    if is_nested or is_instance_by_name(env, "jaxmarl", "SMAX"):
        from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO

        maps = (n for n, s in MAP_NAME_TO_SCENARIO.items() if s.unit_types is env.scenario)
        name = f"SMAX {next(maps, f'{env.num_allies} against {env.num_enemies}')}"
        bodies = tuple(env.all_agents if is_nested else env.agents)
        health = ("unit_health", "unit_alive", "unit_types")
        channels = {"health": health, "attack": ("prev_attack_actions", "unit_weapon_cooldowns")}
        fields = "unit_positions", channels, 4, "prev_movement_actions"
        return Family(name, bodies, *fields, is_nested=is_nested)
    if is_instance_by_name(env, "jaxmarl", "Overcooked"):
        from jaxmarl.environments.overcooked import overcooked_layouts

        walls = np.asarray(env.layout["wall_idx"])
        names = (n for n, v in overcooked_layouts.items() if np.array_equal(v["wall_idx"], walls))
        floor = np.setdiff1d(np.arange(env.height * env.width), walls)
        cells = np.column_stack([floor % env.width, floor // env.width])
        channels = {"orientation": ("agent_dir_idx",), "inventory": ("agent_inv",)}
        name = f"Overcooked {next(names, '')}".strip()
        return Family(name, tuple(env.agents), "agent_pos", channels, 4, cells=cells)
    return None

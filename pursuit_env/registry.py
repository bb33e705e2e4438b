"""Environment constructors and id registration. Only this module connects the game to scoring."""

import functools
import inspect
from types import FrameType
from typing import TYPE_CHECKING, Any, Unpack

import gymnasium
import pettingzoo
from gymnasium.envs import registration
from gymnasium.vector import AutoresetMode

from _pursuit.checks import check_integer
from pursuit_env.api.base import METADATA
from pursuit_env.api.controlled_agents import ControlledAgents
from pursuit_env.api.gymnasium import PursuitGymEnv, PursuitGymVectorEnv
from pursuit_env.api.pettingzoo import PursuitAECEnv, PursuitParallelEnv
from pursuit_env.api.vector import PursuitVectorEnv
from pursuit_env.game.config import IDS, PLAIN_ID, SCORED_ID, Config, Options
from pursuit_env.game.simulation import Simulation

if TYPE_CHECKING:
    from collab_wrappers.scoring.scorer import Scorer

GYMNASIUM_IDS = {"PursuitCollab-v0": SCORED_ID, "Pursuit-v0": PLAIN_ID}


def create_scorer(simulation: Simulation) -> Scorer | None:
    """Attach a scorer to `simulation` if `collaboration` is set. Only then is CCM code imported."""
    config = simulation.config
    if not config.collaboration:
        return None
    from collab_wrappers.scoring.scorer import Scorer

    return Scorer(simulation, layout=config.info_layout, n_steps=config.max_cycles)


def parallel_env(id: str = SCORED_ID, **options: Unpack[Options]) -> PursuitParallelEnv:
    """Return the environment `id` with PettingZoo's parallel API. `Config` documents `options`."""
    return PursuitParallelEnv(Config.of(id, **options), id, create_scorer)


def env(id: str = SCORED_ID, **options: Unpack[Options]) -> PursuitAECEnv:
    """Return the environment `id` with PettingZoo's AEC API. `Config` documents `options`."""
    return PursuitAECEnv(Config.of(id, **options), id, create_scorer)


def vector_env(
    n_envs: int,
    id: str = PLAIN_ID,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    **options: Unpack[Options],
) -> PursuitVectorEnv:
    """Return a batch of worlds that takes and returns arrays with axes (n_envs, n_agents, ...).

    Args:
        n_envs: The number of worlds.
        id: Selects the defaults: `"pursuit-v0"` for training, `"pursuit-collab-v0"` for scoring.
        autoreset_mode: When a world whose episode has ended is reset, as in Gymnasium.
        options: See `Config`.
    """
    return PursuitVectorEnv(Config.of(id, **options), n_envs, create_scorer, autoreset_mode)


def _create_agents(game: str, step_limit: int | None, options: dict[str, Any]) -> ControlledAgents:
    """Set `max_cycles` to `step_limit`, or to the smaller of the two if both are given."""
    if step_limit is not None and step_limit != -1:  # -1 disables Gymnasium's TimeLimit.
        max_cycles = options.get("max_cycles", step_limit)
        check_integer("max_episode_steps", step_limit, 1)
        check_integer("max_cycles", max_cycles, 1)
        options["max_cycles"] = min(max_cycles, step_limit)
    roles = {name: options.pop(name) for name in ("control", "team", "prey") if name in options}
    return ControlledAgents(Config.of(game, **options), **roles)


def _get_caller_step_limit(frame: FrameType | None) -> int | None:
    """Return `max_episode_steps` of the `gymnasium.make` call that called `frame`, if any.

    `make` passes it only to a `TimeLimit` wrapper, which can neither extend an episode beyond
    `max_cycles` nor notify the scorer. Its only later hook is the spec's `additional_wrappers`,
    which `make_vec` rejects together with a vector entry point. So read the caller's arguments.
    """
    caller = frame.f_back if frame else None
    if caller is None or caller.f_code is not inspect.unwrap(registration.make).__code__:
        return None
    spec_limit = getattr(caller.f_locals.get("id"), "max_episode_steps", None)
    return caller.f_locals.get("max_episode_steps") or spec_limit


def make_gymnasium_env(game: str = PLAIN_ID, **options: Any) -> PursuitGymEnv:
    """The entry point of `gymnasium.make`. `options` may include `control`, `team` and `prey`."""
    step_limit = _get_caller_step_limit(inspect.currentframe())
    return PursuitGymEnv(_create_agents(game, step_limit, options), create_scorer)


def make_gymnasium_vector_env(
    num_envs: int = 1,
    game: str = PLAIN_ID,
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    **options: Any,
) -> PursuitGymVectorEnv:
    """The entry point of `gymnasium.make_vec`. `max_episode_steps` sets `max_cycles`."""
    agents = _create_agents(game, max_episode_steps, options)
    return PursuitGymVectorEnv(agents, num_envs, create_scorer, autoreset_mode)


def register_ids() -> None:
    """Register the ids with Gymnasium, and with PettingZoo if it has a registry (1.27 or later)."""
    make_gymnasium_env.metadata = METADATA  # type: ignore[attr-defined] # Gymnasium reads it here.
    for name, id in GYMNASIUM_IDS.items():
        gymnasium.register(
            name,
            entry_point=f"{__name__}:make_gymnasium_env",
            vector_entry_point=f"{__name__}:make_gymnasium_vector_env",
            kwargs={"game": id},
        )
    if hasattr(pettingzoo, "register"):
        for id, defaults in IDS.items():
            for api, constructor in (("parallel", parallel_env), ("aec", env)):
                entry_point = functools.partial(constructor, id)
                pettingzoo.register(api, id, entry_point, max_cycles=defaults["max_cycles"])
        _patch_pettingzoo_make()


def _patch_pettingzoo_make() -> None:
    """Make `pettingzoo.make(id)` select the parallel API for `IDS`. Other calls are unchanged."""
    original_make = pettingzoo.make

    @functools.wraps(original_make)
    def make_env(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], str) and args[0] in IDS:
            args = ("parallel", *args)
        return original_make(*args, **kwargs)

    pettingzoo.make = make_env

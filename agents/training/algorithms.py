"""The registry of learning algorithms, and the loader of their weights."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from _pursuit.storage import PathLike
from pursuit_env.policies.policy import EnvOrConfig

from .checkpoint_policy import CheckpointPolicy
from .settings import BaseSettings
from .weights import Weights


class Algorithm(NamedTuple):
    """An algorithm's package, imported on demand because it depends on `agents.training`."""

    package: str  # has the modules `settings`, `actors` and `trainer`; only the last may need torch
    policy_class_name: str  # in `actors`
    default_prey: str  # the training opponent of a team that uses this algorithm

    def import_module(self, name: str) -> Any:
        """Import the module `name` of the algorithm's package."""
        return importlib.import_module(f"..{self.package}.{name}", __package__)

    @property
    def settings_class(self) -> type[BaseSettings]:
        return self.import_module("settings").Settings

    @property
    def policy_class(self) -> type[CheckpointPolicy]:
        return getattr(self.import_module("actors"), self.policy_class_name)


MADDPG, PPO = Algorithm("maddpg", "MaddpgPolicy", "maddpg"), Algorithm("ppo", "PpoPolicy", "evader")
ALGORITHMS = {"maddpg": MADDPG, "ippo": PPO, "mappo": PPO}
DEFAULT_ALGORITHM = "maddpg"  # trains `Run.learners` if neither side names an algorithm


def is_algorithm_name(spec: Any) -> bool:
    """Return whether `spec` names an algorithm, which makes its side learn."""
    return isinstance(spec, str) and spec in ALGORITHMS


def get_algorithm_name(specs: Iterable[Any]) -> str:
    """Return the first algorithm name in `specs`, or `DEFAULT_ALGORITHM`."""
    return next(filter(is_algorithm_name, specs), DEFAULT_ALGORITHM)


def load_policy(
    env: EnvOrConfig,
    *,
    weights: PathLike,
    side: str = "predator",
    seed: int | None = None,
    noise: float | None = None,
    any_rules: bool = False,
) -> CheckpointPolicy:
    """Load a `CheckpointPolicy` from `weights`, a weights file or run directory of any algorithm."""
    loaded = Weights.load(weights)
    policy_class = ALGORITHMS[get_algorithm_name(loaded.policy_names)].policy_class
    return policy_class(env, side, loaded, seed, noise, any_rules=any_rules)


def create_team_factory(find_default: Callable[[EnvOrConfig], PathLike], summary: str) -> Any:
    """Return a plugin factory that loads `weights`, or else `find_default(env)`, for the predators."""

    def make_team(
        env: EnvOrConfig,
        *,
        seed: int | None = None,
        weights: PathLike | None = None,
        noise: float | None = None,
        any_rules: bool = False,
    ) -> CheckpointPolicy:
        path = weights or find_default(env)
        return load_policy(env, weights=path, seed=seed, noise=noise, any_rules=any_rules)

    make_team.__doc__ = summary  # `pursuit-collab agents` prints it.
    return make_team

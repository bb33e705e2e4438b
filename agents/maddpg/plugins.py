"""The MADDPG agent plugins and their pretrained weights. `CheckpointPolicy` describes the options."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from _pursuit.checks import check_choice
from _pursuit.storage import PathLike
from pursuit_env.game.observations import Layout
from pursuit_env.policies.policy import EnvOrConfig, get_config

from ..training.algorithms import create_team_factory, load_policy
from ..training.checkpoint_policy import CheckpointPolicy
from ..training.weights import Weights
from .actors import MaddpgPolicy, get_layer_shapes, initialize_weights
from .settings import Settings

PRETRAINED_DIRECTORY = Path(__file__).parent / "weights"


def list_pretrained_teams() -> list[str]:
    """Return the names of the teams against which a pretrained prey is included."""
    return sorted(path.stem for path in PRETRAINED_DIRECTORY.glob("*.safetensors"))


def get_pretrained_path(name: str) -> Path:
    """Return the weights file of the pretrained run with the team `name`."""
    check_choice("pretrained team", name, list_pretrained_teams())
    return PRETRAINED_DIRECTORY / f"{name}.safetensors"


make_team = create_team_factory(
    lambda env: get_pretrained_path("maddpg"), "Predators trained by MADDPG."
)


def make_collaborative_team(
    env: EnvOrConfig,
    *,
    seed: int | None = None,
    noise: float | None = None,
    any_rules: bool = False,
) -> CheckpointPolicy:
    """Predators trained by MADDPG with the collaboration bonus."""
    path = get_pretrained_path("maddpg-collab")
    return load_policy(env, weights=path, seed=seed, noise=noise, any_rules=any_rules)


def make_prey(
    env: EnvOrConfig,
    *,
    seed: int | None = None,
    against: str = "maddpg",
    weights: PathLike | None = None,
    noise: float | None = None,
    any_rules: bool = False,
) -> CheckpointPolicy:
    """A prey trained by MADDPG: pretrained against the team `against`, or loaded from `weights`."""
    path = weights or get_pretrained_path(against)
    return load_policy(env, weights=path, side="prey", seed=seed, noise=noise, any_rules=any_rules)


def make_random_network(env: EnvOrConfig, *, seed: int | None = None) -> MaddpgPolicy:
    """Untrained networks without noise, which respond to teammates without any benefit."""
    return make_untrained_team(env, seed=seed, noise=0)


def make_untrained_team(
    env: EnvOrConfig, *, seed: int | None = None, noise: float | None = None
) -> MaddpgPolicy:
    """Predators with MADDPG's initial networks, whose sampling noise dominates their outputs."""
    config, settings, rng = get_config(env), Settings(), np.random.default_rng(seed)
    shapes = get_layer_shapes(Layout.of(config).size, settings.hidden, 2)
    arrays = {
        f"{agent}.actor.{name}": array
        for agent in config.predators
        for name, array in initialize_weights(shapes, rng).items()
    }
    header = {"env": asdict(config), "learners": config.predators, "settings": asdict(settings)}
    return MaddpgPolicy(env, "predator", Weights(arrays, header, Path("(untrained)")), seed, noise)

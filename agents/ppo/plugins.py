"""The IPPO and MAPPO agent plugins, with pretrained weights for each task."""

from functools import partial
from pathlib import Path

from pursuit_env.game.tasks import find_nearest_task
from pursuit_env.policies.policy import EnvOrConfig, get_config

from ..training.algorithms import create_team_factory

PRETRAINED_DIRECTORY = Path(__file__).parent / "weights"


def _find_weights(algorithm: str, env: EnvOrConfig) -> Path:
    return PRETRAINED_DIRECTORY / f"{algorithm}-{find_nearest_task(get_config(env))}.safetensors"


make_ippo_team = create_team_factory(partial(_find_weights, "ippo"), "Predators trained by IPPO.")
make_mappo_team = create_team_factory(
    partial(_find_weights, "mappo"), "Predators trained by MAPPO."
)

"""The names that `pursuit_lab.zoo` re-exports. None of them imports torch before training starts."""

# ruff: noqa: F401
from .maddpg.plugins import get_pretrained_path, list_pretrained_teams
from .scripted.controls import ClusteringTeam, DigitNoiseChaser, SmoothedPolicy
from .scripted.independent import INDEPENDENT_TEAMS, IdlePolicy
from .training.algorithms import (
    ALGORITHMS,
    DEFAULT_ALGORITHM,
    get_algorithm_name,
    is_algorithm_name,
)
from .training.loop import get_trainer_class, train
from .training.run import (
    CURVE_FILE,
    DEFAULT_EPISODE_COUNT,
    MEASUREMENT_FILE,
    RUN_FILE,
    RUN_FORMAT,
    Run,
    find_input_files,
)
from .training.tensorboard_logger import TensorBoardLogger
from .training.weights import WEIGHTS_FILE, Weights

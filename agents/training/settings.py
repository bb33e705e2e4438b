"""The hyperparameters that all algorithms share."""

from dataclasses import dataclass

from _pursuit.checks import check_integer, check_number
from pursuit_env.game.config import Config


@dataclass(frozen=True, kw_only=True)
class BaseSettings:
    """An algorithm's `Settings` extends these, and may override their defaults."""

    hidden: int = 64  # units in each of two layers
    learning_rate: float = 0.003  # of Adam
    discount: float = 0.95
    max_grad_norm: float = 0.5  # per network
    noise: float = 1.0  # SD of the Gaussian added to the actor's output
    n_envs: int = 100  # worlds stepped in parallel
    shaping: float = 0.0  # reward per step and arena_size of distance; decays to 0 by mid-training
    probed_share: float = 0.0  # fraction of worlds in which the pendulum replaces a predator
    collaboration_weight: float = 0.0  # of `RewardCollaboration`, in those worlds

    def __post_init__(self) -> None:
        for name in ("hidden", "n_envs"):
            check_integer(name, getattr(self, name), 1)
        for name in ("discount", "probed_share"):
            check_number(name, getattr(self, name), 0, 1)
        for name in ("learning_rate", "max_grad_norm", "noise", "shaping", "collaboration_weight"):
            check_number(name, getattr(self, name), 0)
        if self.collaboration_weight and not round(self.probed_share * self.n_envs):
            message = "collaboration_weight applies only to probed worlds: set probed_share."
            raise ValueError(message)

    def validate(self, config: Config, episodes: int) -> None:
        """Raise `ValueError` if these settings cannot train on `config` for `episodes` episodes."""

    def get_round_length(self, config: Config) -> int:
        """Return the number of steps per world in one round."""
        return config.max_cycles

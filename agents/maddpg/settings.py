"""MADDPG's hyperparameters."""

from dataclasses import dataclass

from _pursuit.checks import check_integer, check_number
from pursuit_env.game.config import Config

from ..training.settings import BaseSettings


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    """Lowe et al.'s reference settings; `docs/training.md` lists the differences."""

    target_rate: float = 0.01
    batch_size: int = 1_024
    buffer_size: int = 1_000_000
    warmup_steps: int = 25_600
    steps_per_update: int = 100
    output_penalty: float = 1e-3  # on the mean square of the actor's raw output

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("batch_size", "buffer_size", "steps_per_update"):
            check_integer(name, getattr(self, name), 1)
        check_integer("warmup_steps", self.warmup_steps, 0)
        check_number("target_rate", self.target_rate, 0, 1)
        check_number("output_penalty", self.output_penalty, 0)
        if self.buffer_size < self.n_envs:
            raise ValueError(f"buffer_size={self.buffer_size} is less than n_envs={self.n_envs}.")

    def validate(self, config: Config, episodes: int) -> None:
        """Require continuous actions, because the actor loss is differentiated through them."""
        if not config.continuous_actions:
            message = "MADDPG trains only with continuous_actions=True. Its weights support both."
            raise ValueError(message)

"""The hyperparameters of IPPO and MAPPO."""

from dataclasses import dataclass

from _pursuit.checks import check_boolean, check_integer, check_number
from pursuit_env.game.config import Config
from pursuit_env.game.observations import Layout

from ..training.settings import BaseSettings

MAX_ROLLOUT_VALUES = 2**27  # observation values; such a rollout takes about 3 GB


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    """`docs/training.md` lists the differences from Yu et al.'s settings."""

    n_envs: int = 128
    learning_rate: float = 0.004  # decays linearly to 0
    noise: float = 1.0  # the initial SD of continuous actions, which is learned
    shaping: float = 0.3  # Without it, some seeds never discover a capture.
    rollout_steps: int | None = None  # per world between updates; by default one episode
    epochs: int = 4
    minibatches: int = 4  # per epoch
    recurrent: bool = False  # whether the second layer is a GRU
    gae_lambda: float = 0.8
    clip: float = 0.2  # of the probability ratio, and of the change in a standardised value
    entropy_weight: float = 0.01
    collaboration_gate: bool = False  # whether the bonus requires an above-average return

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("hidden", self.hidden, 1, 2_048)
        for name in ("epochs", "minibatches"):
            check_integer(name, getattr(self, name), 1, 1_000)
        if self.rollout_steps is not None:
            check_integer("rollout_steps", self.rollout_steps, 1)
        check_number("noise", self.noise, 0.001)
        check_number("gae_lambda", self.gae_lambda, 0, 1)
        for name in ("clip", "entropy_weight"):
            check_number(name, getattr(self, name), 0)
        for name in ("recurrent", "collaboration_gate"):
            check_boolean(name, getattr(self, name))

    def validate(self, config: Config, episodes: int) -> None:
        """Require a rollout to hold a whole episode, fill the minibatches, and fit in memory."""
        n_steps, n_worlds = self.get_round_length(config), min(self.n_envs, episodes)
        if n_steps < config.max_cycles:
            message = (
                f"rollout_steps ({n_steps}) must be at least max_cycles ({config.max_cycles})."
            )
            raise ValueError(message)
        if (sequence_count := n_worlds * (1 if self.recurrent else n_steps)) < self.minibatches:
            raise ValueError(
                f"{self.minibatches} minibatches are too many for {n_worlds} worlds: at most "
                f"{sequence_count} can be filled."
            )
        value_count = n_steps * n_worlds * len(config.agents) * Layout.of(config).size
        if value_count > MAX_ROLLOUT_VALUES:
            raise ValueError(
                f"A rollout would hold {value_count:,} observation values, and the limit is "
                f"{MAX_ROLLOUT_VALUES:,}. Lower n_envs or rollout_steps."
            )

    def get_round_length(self, config: Config) -> int:
        return self.rollout_steps or config.max_cycles

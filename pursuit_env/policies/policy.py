"""The policy interface, which maps one side's observations to its actions."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pursuit_env.game.actions import as_actions
from pursuit_env.game.config import Config
from pursuit_env.game.observations import Layout
from pursuit_env.policies.attributes import copy_attributes, restore_attributes

type PolicyFunction = Callable[..., Any]


@runtime_checkable
class _HasUnwrapped(Protocol):
    @property
    def unwrapped(self) -> Any: ...


@runtime_checkable
class _HasConfig(Protocol):
    config: Config


type EnvOrConfig = Config | _HasUnwrapped
"""A pursuit-collab environment with any interface and any wrappers, or its `Config`."""


def get_config(env: EnvOrConfig) -> Config:
    """Return the `Config` of `env`, or raise `TypeError` for a third-party environment."""
    if isinstance(env, Config):
        return env
    if isinstance(env, _HasUnwrapped) and isinstance(inner := env.unwrapped, _HasConfig):
        return get_config(inner.config)
    raise TypeError(f"Expected a pursuit-collab environment, got {type(env).__name__}.")


class Policy:
    """Controls one side. Subclasses implement `decide`, and `reset` if they are stateful.

    Args:
        env: The environment, or its `Config`.
        seed: The seed of `rng`, from which a subclass should draw all random numbers.

    Attributes:
        side: `"predator"` or `"prey"`.
        agents: The names of that side's agents.
        layout: The index ranges of the fields in an observation.
        resizes: Set it to True if the state adapts to the length of the `mask` given to `reset`.
            Otherwise an evaluation pads every batch to a fixed size.
    """

    side = "predator"
    resizes = False

    def __init__(self, env: EnvOrConfig, *, seed: int | None = None) -> None:
        self.config = get_config(env)
        self.agents = self.config.agents[self.config.side(self.side)]
        self.layout = Layout.of(self.config, self.side)
        self._shape = (len(self.agents), self.layout.size)
        self.seed(seed)

    @property
    def remembers(self) -> bool:
        """Whether the policy is stateful; by default, whether it overrides `reset`."""
        return type(self).reset is not Policy.reset

    def adapt_to(self, config: Config, any_rules: bool) -> Policy:
        """Return a policy for `config`. Weights for other rules raise an error, unless `any_rules`."""
        return self

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Map float32 observations (n_worlds, n_side, n_obs) to actions (n_worlds, n_side, 2)."""
        raise NotImplementedError(f"{type(self).__name__} must implement decide().")

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Clear the state of the worlds in the boolean `mask` (n_worlds,), or of all if it is None."""

    def seed(self, seed: int | None) -> None:
        """Reseed `rng`. The two sides derive different streams from one `seed`."""
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[len(self.side)]))

    def start(self, n_worlds: int, seed: int | None = None) -> None:
        """Begin an episode in each of `n_worlds` worlds, and reseed unless `seed` is None."""
        if seed is not None:
            self.seed(seed)
        self.reset(np.ones(n_worlds, bool))

    def snapshot(self) -> Any:
        """Return a copy of the state and of `rng`. Torch parameters are not part of it."""
        return copy_attributes(self)

    def restore(self, saved: Any) -> None:
        """Restore the state in `saved`, which `snapshot` returned."""
        restore_attributes(self, saved)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """Map observations (..., n_side, n_obs) to accelerations (..., n_side, 2)."""
        observations = np.ascontiguousarray(observations, np.float32)
        if observations.shape[-2:] != self._shape:
            raise ValueError(
                f"{type(self).__name__} plays the {self.side} side and needs observations of shape "
                f"(..., {self._shape[0]}, {self._shape[1]}), got {observations.shape}."
            )
        actions = self.decide(observations.reshape(-1, *self._shape))
        return actions.reshape(*observations.shape[:-1], 2)

    def act(self, observations: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Map observations to actions, both keyed by agent name and in the environment's spaces."""
        try:
            stacked = np.array([observations[agent] for agent in self.agents])
        except KeyError as error:
            raise ValueError(f"act() needs the observation of {error.args[0]}.") from None
        return dict(zip(self.agents, as_actions(self.config, self(stacked))))

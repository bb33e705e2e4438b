"""Adapters from functions, torch modules and lists of policies to `Policy`."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from _pursuit.random_state import draw_call_seed
from _pursuit.streams import derive_seed
from pursuit_env.game.config import Config
from pursuit_env.game.rules import DISCRETE_MOVES
from pursuit_env.policies.attributes import copy_attributes, restore_attributes
from pursuit_env.policies.calling import PolicyCaller, convert_output
from pursuit_env.policies.inference import use_inference_mode
from pursuit_env.policies.noise import NoisePairing
from pursuit_env.policies.policy import EnvOrConfig, Policy, PolicyFunction, get_config


class FunctionPolicy(Policy):
    """Adapts a callable or torch module to `Policy`, and validates its actions."""

    def __init__(
        self, function: PolicyFunction, env: EnvOrConfig, side: str, seed: int | None = None
    ) -> None:
        self.function: Any = function
        self.side, self._caller = side, PolicyCaller(function)
        super().__init__(env, seed=seed)

    @property
    def remembers(self) -> bool:
        return callable(getattr(self.function, "reset", None))

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """Call `function`, and convert discrete actions to accelerations."""
        with use_inference_mode(self.function):
            output = self._caller.call(self.function, observations.copy(), rng=self.rng)
        actions, shape = convert_output(output), observations.shape[:-1]
        has_discrete_shape = actions.shape in (shape, (*shape, 1))
        if has_discrete_shape and np.isin(actions, range(len(DISCRETE_MOVES))).all():
            return DISCRETE_MOVES[actions.reshape(shape).astype(int)]
        if actions.shape != (*shape, 2) or actions.dtype.kind not in "fiub":
            raise ValueError(
                f"For observations of shape {observations.shape} the policy must return actions "
                f"of shape {(*shape, 2)}, or integers from 0 to 4 of shape {shape}. It "
                f"returned {actions.dtype} of shape {actions.shape}."
            )
        if not np.isfinite(actions).all():
            agent = self._get_agent(np.argwhere(~np.isfinite(actions))[0, 1])
            raise ValueError(f"The policy's action for {agent} is NaN or infinite.")
        return actions.astype(np.float32)

    def _get_agent(self, index: int) -> str:
        return self.agents[index]

    def reset(self, mask: np.ndarray | None = None) -> None:
        if self.remembers:
            self.function.reset(mask)

    def seed(self, seed: int | None) -> None:
        super().seed(seed)
        if seed is not None and callable(getattr(self.function, "seed", None)):
            self.function.seed(seed)

    def snapshot(self) -> Any:
        """Copy `rng`, and the attributes of `function` if it has a `reset` or a `seed`."""
        is_stateful = self.remembers or hasattr(self.function, "seed")
        return self.rng.bit_generator.state, copy_attributes(self.function) if is_stateful else []

    def restore(self, saved: Any) -> None:
        self.rng.bit_generator.state, attributes = saved
        if attributes:
            restore_attributes(self.function, attributes)


class SingleAgentPolicy(FunctionPolicy):
    """Adapts a callable on the observations (n_worlds, n_obs) of `slot`, for a `CompositePolicy`."""

    def __init__(
        self, function: PolicyFunction, env: EnvOrConfig, side: str, seed: int | None, slot: int
    ) -> None:
        self._slot = slot
        super().__init__(function, env, side, seed)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        actions = super().decide(observations[:, self._slot])
        return np.broadcast_to(actions[:, None], (*observations.shape[:2], 2))

    def _get_agent(self, index: int) -> str:
        return self.agents[self._slot]

    def seed(self, seed: int | None) -> None:
        super().seed(None if seed is None else derive_seed(seed, self._slot))


def copy_stateful_policy(function: Any) -> Any:
    """Return a copy of a stateful `function`, so that agents that share it share no state."""
    return copy.deepcopy(function) if hasattr(function, "reset") else function


class per_agent:
    """Marks a policy that acts for one agent at a time, as is usual with PettingZoo.

    Args:
        function: Maps `(observation, agent_name)` to that agent's action. A stateful policy must be
            an object with a `reset()` method, and is copied for each world.

    >>> import pursuit_env
    >>> policy = per_agent(lambda observation, agent: 9 * observation[8:10])
    >>> env = pursuit_env.parallel_env()
    >>> list(pursuit_env.as_policy(policy, env).act(env.reset()[0]))
    ['predator_0', 'predator_1', 'predator_2']
    """

    def __init__(self, function: Callable[[np.ndarray, str], Any]) -> None:
        if not callable(function):
            raise TypeError(f"per_agent takes a function (observation, agent), got {function!r}.")
        if hasattr(function, "reset") and inspect.isroutine(function):
            raise TypeError("A stateful per-agent policy must be a copyable object.")
        self.function = function
        self.__name__ = getattr(function, "__name__", type(function).__name__)


class PerAgentBatcher:
    """Adapts a `per_agent` function to batches of observations for `agents`."""

    def __init__(self, policy: per_agent, agents: Sequence[str]) -> None:
        self.__name__, self._agents = policy.__name__, agents
        self._function: Any = policy.function
        self._copies: list[Any] = []
        self._noise, self._caller = NoisePairing(), PolicyCaller(self._function, "agent")
        if hasattr(self._function, "reset"):
            self.reset = self._reset

    def __call__(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Map observations (n_worlds, n_agents, ...) to actions (n_worlds, n_agents, action_size)."""
        actions = self.compute_actions(observations, None, rng)
        if len({np.shape(action) for action in actions}) > 1:
            raise ValueError("A per-agent policy must return actions of one shape for all agents.")
        return np.reshape(actions, (*observations.shape[:2], -1))

    def compute_actions(self, observations: Any, masks: Any, rng: np.random.Generator) -> list[Any]:
        """Return all actions, world by world, for `observations` and `masks` by [world][agent]."""
        if hasattr(self, "reset") and not self._copies:
            self._reset(np.ones(len(observations), bool))
        functions = self._copies or [self._function] * len(observations)
        actions: list[np.ndarray] = []
        with (
            use_inference_mode(self._function),
            self._noise.seed_batch(functions[0], draw_call_seed()) as seed_call,
        ):
            for world, (function, row) in enumerate(zip(functions, observations)):
                for index, (observation, agent) in enumerate(zip(row, self._agents)):
                    seed_call(function, len(actions))
                    mask = masks and masks[world][index]
                    output = self._caller.call(function, observation, agent, masks=mask, rng=rng)
                    actions.append(convert_output(output))
        return actions

    def seed(self, seed: int) -> None:
        """Seed the copy of world `i` with `seed + i`."""
        if callable(getattr(self._function, "seed", None)):
            for index, function in enumerate(self._copies or [self._function]):
                function.seed(seed + index)
        self._seed = seed

    def _reset(self, mask: np.ndarray | None) -> None:
        if mask is not None and len(mask) != len(self._copies):
            self._copies = [copy.deepcopy(self._function) for _ in mask]
            if hasattr(self, "_seed"):
                self.seed(self._seed)
        for world, function in enumerate(self._copies):
            if mask is None or mask[world]:
                function.reset()


class PerAgentPolicy(FunctionPolicy):
    """Adapts a `per_agent` function to `Policy`."""

    resizes = True

    def __init__(
        self, policy: per_agent, env: EnvOrConfig, side: str, seed: int | None = None
    ) -> None:
        config = get_config(env)
        super().__init__(PerAgentBatcher(policy, config.agents[config.side(side)]), env, side, seed)


class CompositePolicy(Policy):
    """One policy per agent slot. A policy observes the whole side, and acts for its own slots."""

    def __init__(self, policies: Sequence[Policy], seed: int | None = None) -> None:
        self.side = policies[0].side
        self._slots: dict[Policy, list[int]] = {}
        for slot, policy in enumerate(policies):
            self._slots.setdefault(policy, []).append(slot)
        super().__init__(policies[0].config, seed=seed)

    @property
    def remembers(self) -> bool:
        return any(policy.remembers for policy in self._slots)

    def adapt_to(self, config: Config, any_rules: bool) -> Policy:
        adapted, items = copy.copy(self), self._slots.items()
        adapted._slots = {policy.adapt_to(config, any_rules): slots for policy, slots in items}
        return self if adapted._slots == self._slots else adapted

    def decide(self, observations: np.ndarray) -> np.ndarray:
        actions = np.empty((*observations.shape[:2], 2), np.float32)
        for policy, slots in self._slots.items():
            actions[:, slots] = policy.decide(observations)[:, slots]
        return actions

    def reset(self, mask: np.ndarray | None = None) -> None:
        for policy in self._slots:
            policy.reset(mask)

    def seed(self, seed: int | None) -> None:
        for policy in self._slots:
            policy.seed(seed)

    def snapshot(self) -> Any:
        return [policy.snapshot() for policy in self._slots]

    def restore(self, saved: Any) -> None:
        for policy, state in zip(self._slots, saved):
            policy.restore(state)

"""One side's actor and critic, and their updates from a rollout."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_for_types
from _pursuit.threads import map_parallel
from pursuit_env.game.observations import OBSTACLES

from ..training.collector import RolloutCollector
from ..training.run import Run
from . import update
from .actors import ActorBuffers, draw_noise, get_actor_architecture, get_input_scales, run_actor
from .network import Architecture, Layers, initialize_weights
from .update import Batch, UpdateConfig, compute_advantages, predict_values, run_epochs

_RETURN_DECAY = 0.95  # per update, of the running moments of the returns


class Rollout(NamedTuple):
    """One round's data. The first three fields include the state after the last step."""

    observations: np.ndarray  # (n_steps + 1, n_worlds, n_agents, n_obs)
    episode_steps: np.ndarray  # (n_steps + 1, n_worlds)
    active_mask: np.ndarray  # (n_steps + 1, n_worlds, n_agents): 0 for the pendulum's slot
    rewards: np.ndarray  # (n_steps, n_worlds, n_agents)
    mean_return: float  # of a predator


class Network:
    """A network whose `state` has four rows: the weights, Adam's two moments and the gradient."""

    def __init__(self, architecture: Architecture, arrays: Mapping[str, np.ndarray]) -> None:
        flat = np.concatenate([arrays[name].ravel() for name in architecture.get_shapes()])
        self.architecture = architecture
        self.state = np.stack([flat, *np.zeros((3, len(flat)), np.float32)])
        self.layers = Layers.from_flat(self.state[0], architecture)
        self._gradient = Layers.from_flat(self.state[-1], architecture)

    def update(self, batch: Batch, keys: np.ndarray, config: UpdateConfig) -> None:
        """Train on `batch` for one epoch per random stream in `keys`."""
        run_epochs(self.state, self.layers, self._gradient, self._as_sequences(batch), keys, config)

    def predict_values(self, batch: Batch) -> np.ndarray:
        """Return a critic's outputs for `batch`, shape (n_steps, n_sequences)."""
        sequences = self._as_sequences(batch)
        values = np.empty(sequences.episode_starts.shape, np.float32)
        halves = [(0, values.shape[1] // 2), (values.shape[1] // 2, values.shape[1])]
        map_parallel(lambda bounds: predict_values(self.layers, sequences, *bounds, values), halves)
        return values.reshape(batch.episode_starts.shape)

    def _as_sequences(self, batch: Batch) -> Batch:
        if self.architecture.recurrent:
            return batch
        return Batch(*(array.reshape(1, -1, *array.shape[2:]) for array in batch))


class Learner:
    """The trained agents of `side`, which share one actor and one critic.

    The critic's inputs are the actor's and the time. MAPPO's critic also receives every agent's
    position and velocity, which is its only difference from IPPO.

    Attributes:
        return_moments: The running mean and mean square of the returns, and the total weight of
            their samples. The critic predicts returns that are standardised with these.
    """

    def __init__(self, run: Run, side: str, rng: np.random.Generator) -> None:
        config, settings = run.config, run.settings
        names = [name for name in config.agents[config.side(side)] if name in run.learning]
        self.side, self.settings, self._max_cycles = side, settings, config.max_cycles
        self.agents = np.array([config.agents.index(name) for name in names])
        self._scales, self._is_centralized = get_input_scales(config), run.method(side) == "mappo"
        options = settings.hidden, config.continuous_actions, settings.recurrent
        actor = get_actor_architecture(config, len(names), *options)
        extra_input_count = 1 + self._is_centralized * OBSTACLES * len(config.agents)
        critic = actor._replace(n_inputs=actor.n_inputs + extra_input_count, n_outputs=1)
        start = run.start if run.start and names[0] in run.start.header["learners"] else None
        self.networks = {}
        for role, architecture in (("actor", actor), ("critic", critic)):
            if start:
                arrays = start.get_network(side, role, architecture.get_shapes())
            else:
                arrays = initialize_weights(architecture, settings.noise, rng)
            self.networks[role] = Network(architecture, arrays)
        self.actor, self.critic = self.networks.values()
        self._kernel: Callable[..., None] | None = None
        self.return_moments = np.zeros(3, np.float32)
        if start:
            self.return_moments = start.get_network(side, "critic", {"returns": (3,)})["returns"]

    def begin_rollout(
        self, n_steps: int, collector: RolloutCollector, rng: np.random.Generator
    ) -> None:
        """Allocate buffers for `n_steps` steps and the state after them."""
        layers, shape = self.actor.layers, (n_steps + 1, len(collector.actions) * len(self.agents))
        draws = draw_noise(rng, shape, layers.log_sd.size > 0)
        self._inputs = np.empty((*shape, self.critic.architecture.n_inputs), np.float32)
        self._targets = np.empty((*shape, update.ACTION + draws.shape[2]), np.float32)
        self._step_buffers = list(zip(draws, self._inputs, self._targets))
        hidden_state = np.empty((shape[1], len(layers.loop)), np.float32)
        buffers = ActorBuffers(self.agents, self._scales, hidden_state, collector.actions, 1.0)
        step_args = collector.observations, collector.episode_steps, *self._step_buffers[0]
        self._kernel = self._kernel or compile_for_types(run_actor, layers, buffers, *step_args)
        self._run_actor = partial(self._kernel, layers, buffers)

    def act(self, step: int, collector: RolloutCollector) -> None:
        """Write the learners' actions for `step` into `collector.actions`."""
        self._run_actor(collector.observations, collector.episode_steps, *self._step_buffers[step])

    def build_update_tasks(
        self, rollout: Rollout, keys: np.ndarray, config: UpdateConfig
    ) -> list[Callable[[], None]]:
        """Return the actor's and the critic's update on `rollout`, which may run concurrently."""
        discount, gae_lambda = self.settings.discount, self.settings.gae_lambda
        batch = self._build_critic_batch(rollout)
        mask, rewards = (
            array.take(self.agents, axis=2).reshape(len(array), -1)
            for array in (rollout.active_mask[:-1], rollout.rewards)
        )
        mean, sd = self._get_return_statistics()
        values, advantages = self.critic.predict_values(batch) * sd + mean, np.empty_like(rewards)
        compute_advantages(rewards, values, batch.episode_starts, discount, gae_lambda, advantages)
        returns, valid = advantages + values[:-1], mask > 0
        if not valid.any():  # The pendulum replaced the only learner in every world.
            return [lambda: None] * 2
        moments = np.array([returns[valid].mean(), np.mean(returns[valid] ** 2), 1])
        self.return_moments += (1 - _RETURN_DECAY) * (moments - self.return_moments)
        mean, sd = self._get_return_statistics()
        value_targets = np.stack([mask, (returns - mean) / sd, (values[:-1] - mean) / sd], axis=-1)
        inputs, episode_starts, targets = (array[:-1] for array in batch)
        targets[..., update.MASK], sample = mask, advantages[valid]
        targets[..., update.TARGET] = (advantages - sample.mean()) / (sample.std() + 1e-8)
        return [
            partial(self.actor.update, Batch(inputs, episode_starts, targets), keys, config),
            partial(self.critic.update, Batch(inputs, episode_starts, value_targets), keys, config),
        ]

    def _build_critic_batch(self, rollout: Rollout) -> Batch:
        """Write the critic's extra inputs after the actor's, and return all steps as a batch."""
        steps = rollout.episode_steps
        inputs = self._inputs.reshape(*steps.shape, len(self.agents), -1)
        extra_inputs = inputs[..., self.actor.architecture.n_inputs :]
        extra_inputs[..., 0] = 2 * steps[..., None] / self._max_cycles - 1
        if self._is_centralized:  # An observation begins with the agent's velocity and position.
            bodies = rollout.observations[..., :OBSTACLES] * self._scales[:OBSTACLES]
            extra_inputs[..., 1:] = bodies.reshape(*steps.shape, 1, -1)
        return Batch(self._inputs, (steps == 0).repeat(len(self.agents), 1), self._targets)

    def _get_return_statistics(self) -> tuple[np.float32, np.float32]:
        mean, square = self.return_moments[:2] / max(self.return_moments[2], np.float32(1e-9))
        return mean, np.sqrt(max(square - mean**2, np.float32(0.01)))

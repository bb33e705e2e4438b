"""PPO inference: one actor, shared by the trained agents of a side."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_inline, compile_kernel
from pursuit_env.game.observations import Layout
from pursuit_env.game.rules import DISCRETE_MOVES, Rules

from ..training.checkpoint_policy import CheckpointPolicy
from ..training.weights import Weights
from .network import Architecture, Layers, forward, softmax
from .update import ACTION, OLD_OUTPUT


def get_actor_architecture(
    rules: Rules, n_learners: int, hidden: int, continuous: bool, recurrent: bool
) -> Architecture:
    """Return the architecture of an actor, whose input is an observation and a one-hot agent index."""
    n_outputs = 2 if continuous else len(DISCRETE_MOVES)
    return Architecture(Layout.of(rules).size + n_learners, hidden, n_outputs, bool(recurrent))


def get_input_scales(rules: Rules) -> np.ndarray:
    """Return factors (n_obs,) that convert an observation's lengths to units of `arena_size`."""
    layout = Layout.of(rules)
    scales = np.ones(layout.size, np.float32)
    scales[layout.position.start : layout.prey.stop] = 1 / rules.arena_size
    return scales


def draw_noise(rng: np.random.Generator, shape: tuple[int, ...], continuous: bool) -> np.ndarray:
    """Return two normal draws (*shape, 2) per action if `continuous`, else one uniform (*shape, 1)."""
    if continuous:
        return rng.standard_normal((*shape, 2), np.float32)
    return rng.random((*shape, 1), np.float32)


class ActorBuffers(NamedTuple):
    """The agents and buffers of one actor. A row is one agent in one world."""

    agents: np.ndarray  # their indices in the observations and the actions
    scales: np.ndarray  # from `get_input_scales`
    hidden_state: np.ndarray  # (n_rows, hidden), or (n_rows, 0)
    actions: np.ndarray  # (n_worlds, n_agents, 2), output: accelerations
    noise: float  # a factor on the SD, or a temperature


@compile_inline
def _sample_continuous(
    means: np.ndarray,
    log_sd: np.ndarray,
    buffers: ActorBuffers,
    draws: np.ndarray,
    targets: np.ndarray,
) -> None:
    sd_x, sd_y, row = math.exp(log_sd[0]), math.exp(log_sd[1]), 0
    for world in range(len(buffers.actions)):
        for agent in buffers.agents:
            x = targets[row, ACTION] = means[0, row] + buffers.noise * sd_x * draws[row, 0]
            y = targets[row, ACTION + 1] = means[1, row] + buffers.noise * sd_y * draws[row, 1]
            squares = draws[row, 0] ** 2 + draws[row, 1] ** 2
            targets[row, OLD_OUTPUT] = math.exp(-squares / 2) / (sd_x * sd_y)
            # Capping the norm preserves the direction, unlike clipping each component.
            length = max(math.sqrt(x * x + y * y), 1.0)
            buffers.actions[world, agent, 0] = x / length
            buffers.actions[world, agent, 1] = y / length
            row += 1


@compile_inline
def _sample_discrete(
    probabilities: np.ndarray, buffers: ActorBuffers, draws: np.ndarray, targets: np.ndarray
) -> None:
    row = 0
    for world in range(len(buffers.actions)):
        for agent in buffers.agents:
            action, cumulative = 0, np.float32(0)
            for candidate in range(len(DISCRETE_MOVES) - 1):
                cumulative += probabilities[candidate, row]
                action += cumulative <= draws[row, 0]
            targets[row, ACTION], targets[row, OLD_OUTPUT] = action, probabilities[action, row]
            buffers.actions[world, agent, 0] = DISCRETE_MOVES[action, 0]
            buffers.actions[world, agent, 1] = DISCRETE_MOVES[action, 1]
            row += 1


@compile_kernel
def run_actor(
    layers: Layers,
    buffers: ActorBuffers,
    observations: np.ndarray,
    episode_steps: np.ndarray,
    draws: np.ndarray,
    stored_inputs: np.ndarray,
    targets: np.ndarray,
) -> None:
    """Sample actions for `observations` (n_worlds, n_agents, n_obs) into `buffers.actions`.

    Args:
        episode_steps: Shape (n_worlds,). The hidden state is reset where it is 0.
        draws: Random numbers from `draw_noise`, one set per row.
        stored_inputs: Receives the actor's inputs in the first columns of each row.
        targets: Receives each row's action and its likelihood, in the columns of `Batch.targets`.
    """
    agents, scales, n_obs = buffers.agents, buffers.scales, observations.shape[2]
    n = len(agents)
    inputs = np.empty((len(draws), n_obs + n), np.float32)
    episode_starts = np.empty(len(draws), np.bool_)
    for world in range(len(observations)):
        for index in range(n):
            row, agent = np.uint64(world * n + index), np.uint64(agents[index])
            for j in range(n_obs):
                stored_inputs[row, j] = inputs[row, j] = observations[world, agent, j] * scales[j]
            for j in range(n):
                stored_inputs[row, n_obs + j] = inputs[row, n_obs + j] = j == index
            episode_starts[row] = episode_steps[world] == 0
    outputs = forward(layers, inputs, episode_starts, buffers.hidden_state).outputs
    if len(outputs) == 2:
        _sample_continuous(outputs, layers.log_sd, buffers, draws, targets)
    else:
        probabilities = softmax(outputs * np.float32(1 / max(buffers.noise, 1e-9)))
        _sample_discrete(probabilities, buffers, draws, targets)


class PpoPolicy(CheckpointPolicy):
    """Runs PPO's actor. `noise` scales its sampling noise, and is 1 by default."""

    def load_actors(self, weights: Weights, agents: Sequence[str]) -> float:
        settings, rules = weights.header["settings"], Rules(**weights.rules)
        continuous = weights.header["env"].get("continuous_actions", True)
        hidden, recurrent = settings["hidden"], settings.get("recurrent", False)
        architecture = get_actor_architecture(rules, len(agents), hidden, continuous, recurrent)
        self._layers = Layers(**weights.get_network(self.side, "actor", architecture.get_shapes()))
        self._scales, self._agent_count = get_input_scales(rules), len(agents)
        self.recurrent = architecture.recurrent
        self._episode_steps = np.zeros(0, int)
        return 1.0

    def reset_hidden_state(self, mask: np.ndarray | None) -> None:
        """Clear the hidden state in the worlds of `mask`, and resize it to the length of `mask`."""
        if mask is not None and len(mask) != len(self._episode_steps):
            self._episode_steps = np.zeros(len(mask), int)
            shape = len(mask) * self._agent_count, len(self._layers.loop)
            self._hidden_state = np.zeros(shape, np.float32)
        self._episode_steps[slice(None) if mask is None else np.asarray(mask, bool)] = 0

    def sample_actions(self, observations: np.ndarray) -> np.ndarray:
        """Sample actions. A change of batch size starts new episodes in all worlds."""
        if len(observations) != len(self._episode_steps):
            self.reset_hidden_state(np.ones(len(observations), bool))
        layers, n_rows = self._layers, len(self._hidden_state)
        actions = np.empty((*observations.shape[:2], 2), np.float32)
        agents, noise = np.arange(self._agent_count), float(self.noise)
        buffers = ActorBuffers(agents, self._scales, self._hidden_state, actions, noise)
        draws = draw_noise(self.rng, (n_rows,), layers.log_sd.size > 0)
        unused = np.empty((n_rows, len(layers.weight1)), np.float32)
        observations = np.ascontiguousarray(observations)
        run_actor(layers, buffers, observations, self._episode_steps, draws, unused, unused)
        self._episode_steps += 1
        return actions

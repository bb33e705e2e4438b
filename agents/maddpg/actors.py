"""MADDPG inference in NumPy."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..training.checkpoint_policy import CheckpointPolicy
from ..training.weights import Weights


def get_layer_shapes(n_inputs: int, hidden: int, n_outputs: int) -> dict[str, tuple[int, ...]]:
    """Return the shapes of a network's arrays, in the order of its flat parameter vector."""
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, shape in enumerate([(hidden, n_inputs), (hidden, hidden), (n_outputs, hidden)], 1):
        shapes |= {f"weight{layer}": shape, f"bias{layer}": shape[:1]}
    return shapes


def initialize_weights(
    shapes: Mapping[str, tuple[int, ...]], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return Glorot-uniform weights and zero biases, as in the reference implementation."""
    arrays = {}
    for name, shape in shapes.items():
        values = rng.uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5
        arrays[name] = (values * (len(shape) == 2)).astype(np.float32)
    return arrays


def stack_actors(networks: Sequence[Mapping[str, np.ndarray]]) -> list[np.ndarray]:
    """Stack the layers of several agents' actors for `sample_actions`."""
    stacked = [np.array([network[name] for network in networks]) for name in networks[0]]
    return [array.swapaxes(1, 2).copy() if array.ndim == 3 else array[:, None] for array in stacked]


def sample_actions(
    layers: Sequence[np.ndarray], observations: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """Map observations (n_worlds, n_agents, n_obs) to actions (n_worlds, n_agents, 2).

    An action is z / sqrt(1 + |z|²), in the unit disc. z is the output plus a Gaussian of SD `noise`.
    """
    z = observations.swapaxes(0, 1)
    for index in (0, 2, 4):
        z = z @ layers[index]
        z += layers[index + 1]
        if index < 4:
            np.maximum(z, 0, out=z)
    z = z.swapaxes(0, 1)
    z = z + np.float32(noise) * rng.standard_normal(z.shape, np.float32)
    squares = z * z
    return z / np.sqrt(1 + squares[..., :1] + squares[..., 1:])


class MaddpgPolicy(CheckpointPolicy):
    """Runs MADDPG's actors. `noise` is the SD of their sampling noise."""

    def load_actors(self, weights: Weights, agents: Sequence[str]) -> float:
        shapes = get_layer_shapes(self.layout.size, weights.header["settings"]["hidden"], 2)
        networks = [weights.get_network(agent, "actor", shapes) for agent in agents]
        self._layers = stack_actors(networks)
        return weights.header["settings"]["noise"]

    def sample_actions(self, observations: np.ndarray) -> np.ndarray:
        return sample_actions(self._layers, observations, self.noise, self.rng)

"""The PPO update: advantages, the actor and critic losses, and epochs of minibatches.

The actor and critic updates are independent. Each runs on a single thread, so the weights do not
depend on the thread count.
"""

import math
from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_in_place, compile_inline, compile_kernel
from _pursuit.streams import shuffle_prefix

from .network import Layers, backward, forward, softmax

# The columns of `Batch.targets`. A critic has the first three.
MASK, TARGET, OLD_OUTPUT, ACTION = range(4)
_CHUNK_ROWS, _CHUNK_SEQUENCES = 128, 16  # A chunk of this size fits in the CPU cache.
_BETAS, _EPSILON = (0.9, 0.999), 1e-5


class Batch(NamedTuple):
    """Sequences of steps. For a feedforward network, every step is its own sequence."""

    inputs: np.ndarray  # (n_steps, n_sequences, n): a network reads the first n_inputs columns
    episode_starts: np.ndarray  # (n_steps, n_sequences): whether an episode begins
    # (n_steps, n_sequences, n_columns): MASK is 1 for a valid step; TARGET is the advantage or the return;
    # OLD_OUTPUT is the likelihood or the value before the update; ACTION begins the action.
    targets: np.ndarray


class UpdateConfig(NamedTuple):
    """The hyperparameters of one update, in a form that kernels accept."""

    minibatches: int
    adam_step_count: int  # before this update
    learning_rate: float
    max_grad_norm: float
    clip: float
    entropy_weight: float


@compile_in_place
def compute_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    episode_starts: np.ndarray,
    discount: float,
    gae_lambda: float,
    advantages: np.ndarray,
) -> None:
    """Write GAE into `advantages` (n_steps, n). `values` and `episode_starts` have one more step."""
    for step in range(len(rewards) - 1, -1, -1):
        for i in range(rewards.shape[1]):
            next_advantage = advantages[step + 1, i] if step + 1 < len(rewards) else 0.0
            lambda_return = values[step + 1, i] + gae_lambda * next_advantage
            next_value = 0.0 if episode_starts[step + 1, i] else lambda_return
            advantages[step, i] = rewards[step, i] + discount * next_value - values[step, i]


@compile_inline
def _compute_clip_gradient(ratio: float, advantage: float, clip: float) -> float:
    """Return the gradient of the clipped surrogate loss with respect to the log-likelihood."""
    clipped = ((advantage > 0) & (ratio > 1 + clip)) | ((advantage < 0) & (ratio < 1 - clip))
    return 0.0 if clipped else -advantage * ratio


@compile_kernel
def _compute_loss_gradient(
    outputs: np.ndarray,
    targets: np.ndarray,
    log_sd: np.ndarray,
    row_weight: float,
    config: UpdateConfig,
    d_log_sd: np.ndarray,
) -> np.ndarray:
    """Return the gradient at `outputs`: a critic's value, a Gaussian's two means, or five logits."""
    d_outputs, clip = np.empty(outputs.shape, np.float32), config.clip
    if len(outputs) == 1:  # Half the larger squared error: of the value, and of the clipped value.
        for row in range(len(targets)):
            value = np.float64(outputs[0, row])
            target, old_value = targets[row, TARGET], targets[row, OLD_OUTPUT]
            clipped_value = min(max(value, old_value - clip), old_value + clip)
            error = value - target if abs(value - target) >= abs(clipped_value - target) else 0.0
            d_outputs[0, row] = row_weight * targets[row, MASK] * error
    elif len(outputs) == 2:
        scale_x, scale_y = math.exp(-log_sd[0]), math.exp(-log_sd[1])
        d_log_sd_x = d_log_sd_y = 0.0
        for row in range(len(targets)):
            x = (targets[row, ACTION] - outputs[0, row]) * scale_x
            y = (targets[row, ACTION + 1] - outputs[1, row]) * scale_y
            weight = row_weight * targets[row, MASK]
            likelihood = math.exp(-(x * x + y * y) / 2) * scale_x * scale_y
            ratio = likelihood / targets[row, OLD_OUTPUT]
            d_log_prob = _compute_clip_gradient(ratio, targets[row, TARGET], clip)
            d_outputs[0, row] = weight * d_log_prob * x * scale_x
            d_outputs[1, row] = weight * d_log_prob * y * scale_y
            d_log_sd_x += weight * (d_log_prob * (x * x - 1) - config.entropy_weight)
            d_log_sd_y += weight * (d_log_prob * (y * y - 1) - config.entropy_weight)
        d_log_sd[0] += d_log_sd_x
        d_log_sd[1] += d_log_sd_y
    else:
        probabilities, n = softmax(outputs), len(targets)
        means, weights = np.zeros(n, np.float32), np.empty(n, np.float32)
        d_log_probs, entropy_weight = np.empty(n, np.float32), np.float32(config.entropy_weight)
        for row in range(n):
            probability = probabilities[np.uint8(targets[row, ACTION]), row]
            action_ratio, advantage = probability / targets[row, OLD_OUTPUT], targets[row, TARGET]
            weights[row] = row_weight * targets[row, MASK]
            d_log_probs[row] = weights[row] * _compute_clip_gradient(action_ratio, advantage, clip)
        for action in range(len(outputs)):
            for row in range(n):
                means[row] += probabilities[action, row] * outputs[action, row]
        for action in range(len(outputs)):
            for row in range(n):
                d_entropy = weights[row] * entropy_weight * (outputs[action, row] - means[row])
                d_outputs[action, row] = probabilities[action, row] * (d_entropy - d_log_probs[row])
        for row in range(n):
            d_outputs[np.uint8(targets[row, ACTION]), row] += d_log_probs[row]
    return d_outputs


@compile_kernel
def _gather_sequences(
    batch: Batch, indices: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sequences `indices` as rows, ordered by step, then by sequence."""
    n_rows = len(batch.inputs) * len(indices)
    inputs = np.empty((n_rows, width), np.float32)
    targets = np.empty((n_rows, batch.targets.shape[2]), np.float32)
    episode_starts, row = np.empty(n_rows, np.bool_), 0
    for step in range(len(batch.inputs)):
        for index in range(len(indices)):
            sequence = np.uint64(indices[index])
            for j in range(inputs.shape[1]):
                inputs[row, j] = batch.inputs[step, sequence, j]
            for j in range(targets.shape[1]):
                targets[row, j] = batch.targets[step, sequence, j]
            episode_starts[row], row = batch.episode_starts[step, sequence], row + 1
    return inputs, episode_starts, targets


@compile_kernel
def _transpose_matrix(matrix: np.ndarray) -> np.ndarray:
    copy = np.empty((matrix.shape[1], len(matrix)), np.float32)
    for row in range(len(copy)):
        for j in range(len(matrix)):
            copy[row, j] = matrix[j, row]
    return copy


@compile_in_place
def _apply_adam(state: np.ndarray, step: int, config: UpdateConfig) -> None:
    """Clip the gradient, take Adam step number `step`, and zero the gradient."""
    flat, means, squares, gradient, norm = state[0], state[1], state[2], state[3], 0.0
    for value in gradient:
        norm += value * value
    scale = min(1.0, config.max_grad_norm / (math.sqrt(norm) + 1e-6))
    step_size = config.learning_rate / (1 - _BETAS[0] ** step)
    bias_correction = 1 / (1 - _BETAS[1] ** step)
    for i in range(len(flat)):
        clipped, gradient[i] = gradient[i] * scale, 0
        means[i] += (1 - _BETAS[0]) * (clipped - means[i])
        squares[i] += (1 - _BETAS[1]) * (clipped * clipped - squares[i])
        flat[i] -= step_size * means[i] / (math.sqrt(squares[i] * bias_correction) + _EPSILON)


@compile_kernel
def run_epochs(
    state: np.ndarray,
    layers: Layers,
    gradient: Layers,
    batch: Batch,
    keys: np.ndarray,
    config: UpdateConfig,
) -> None:
    """Take one gradient step per minibatch and epoch.

    Args:
        state: Four rows: the weights, Adam's two moments and the gradient.
        layers: Views of the first row.
        gradient: Views of the last row.
        keys: One random stream per epoch, which shuffles the sequences.
    """
    (n_steps, n), step = batch.episode_starts.shape, config.adam_step_count
    order = np.arange(n)
    size = _CHUNK_SEQUENCES if len(layers.loop) else _CHUNK_ROWS
    for epoch in range(len(keys)):
        shuffle_prefix(keys[epoch], order, n)
        for minibatch in range(config.minibatches):
            low = n * minibatch // config.minibatches
            high = n * (minibatch + 1) // config.minibatches
            transposed = _transpose_matrix(layers.weight2), _transpose_matrix(layers.loop)
            for start in range(low, high, size):
                indices = order[start : min(start + size, high)]
                inputs, starts, targets = _gather_sequences(batch, indices, len(layers.weight1))
                count = len(indices)
                hidden_state = np.empty((count, len(layers.loop)), np.float32)
                cache = forward(layers, inputs, starts, hidden_state)
                row_weight = 1 / (n_steps * (high - low))
                d_outputs = _compute_loss_gradient(
                    cache.outputs, targets, layers.log_sd, row_weight, config, gradient.log_sd
                )
                backward(layers, transposed, inputs, starts, count, cache, d_outputs, gradient)
            step += 1
            _apply_adam(state, step, config)


@compile_kernel
def predict_values(layers: Layers, batch: Batch, first: int, stop: int, values: np.ndarray) -> None:
    """Write a critic's `values` (n_steps, n_sequences) for the sequences from `first` to `stop`."""
    for start in range(first, stop, _CHUNK_ROWS):
        end = min(start + _CHUNK_ROWS, stop)
        hidden_state = np.empty((end - start, len(layers.loop)), np.float32)
        for step in range(len(values)):
            inputs, starts = batch.inputs[step, start:end], batch.episode_starts[step, start:end]
            outputs = forward(layers, inputs, starts, hidden_state).outputs
            for i in range(start, end):
                values[step, i] = outputs[0, i - start]

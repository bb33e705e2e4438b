"""A tanh layer, a second tanh layer or a GRU, and a linear layer, with explicit backpropagation.

The parameters are one flat float32 vector. BLAS computes the matrix products and the rest is
compiled, so an update never holds the GIL. `d_x` is the gradient of the loss with respect to `x`.
The tests compare the gradients with autograd.
"""

from typing import NamedTuple

import numpy as np

from _pursuit.kernels import compile_inline, compile_kernel

_ONE, _HALF = np.float32(1), np.float32(0.5)
_TANH_LIMIT = np.float32(4.97)  # where the fraction in `_compute_tanh` reaches 1


class Architecture(NamedTuple):
    """The layer sizes of a network, and whether its second layer is a GRU."""

    n_inputs: int
    hidden: int
    n_outputs: int
    recurrent: bool

    def get_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the arrays, in the order of the flat vector.

        The first layer has no bias, because the one-hot agent index acts as a bias per agent.
        """
        width = self.hidden * (3 if self.recurrent else 1)
        return {
            "weight1": (self.n_inputs, self.hidden),
            "weight2": (self.hidden, width),
            "bias2": (width,),
            "loop": (self.hidden * self.recurrent, width),
            "weight3": (self.n_outputs, self.hidden),
            "bias3": (self.n_outputs,),
            "log_sd": (2 * (self.n_outputs == 2),),
        }


class Layers(NamedTuple):
    """Views of a flat parameter vector. The field names are keys in weights files."""

    weight1: np.ndarray
    weight2: np.ndarray  # for a GRU, columns of the reset gate, update gate and candidate state
    bias2: np.ndarray
    loop: np.ndarray  # the GRU's recurrent weights, with the same columns; otherwise empty
    weight3: np.ndarray
    bias3: np.ndarray
    log_sd: np.ndarray  # of a continuous actor's two outputs; otherwise empty

    @classmethod
    def from_flat(cls, flat: np.ndarray, architecture: Architecture) -> Layers:
        """Split `flat` into views with the shapes of `architecture`."""
        shapes = list(architecture.get_shapes().values())
        parts = np.split(flat, np.cumsum([np.prod(size) for size in shapes])[:-1])
        return cls(*map(np.reshape, parts, shapes))


class Activations(NamedTuple):
    """The results of a forward pass. Rows are ordered by step, then by sequence."""

    outputs: np.ndarray  # (n_outputs, n_rows): narrow products are faster in this layout
    hidden1: np.ndarray
    hidden2: np.ndarray
    gates: np.ndarray  # This and the following fields are for a GRU only.
    previous: np.ndarray  # the hidden state before each step
    recurrents: np.ndarray  # its product with `loop`


def initialize_weights(
    architecture: Architecture, sd: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return orthogonal weights, zero biases and the action SD `sd`. Initial outputs are near 0."""
    arrays = {name: np.zeros(size, np.float32) for name, size in architecture.get_shapes().items()}
    second_gain = 1.0 if architecture.recurrent else 2**0.5
    gains = {"weight1": 2**0.5, "weight2": second_gain, "loop": 1.0, "weight3": 0.01}
    for name, gain in gains.items():
        left, _, right = np.linalg.svd(rng.normal(size=arrays[name].shape), full_matrices=False)
        arrays[name][...] = gain * left @ right
    arrays["log_sd"][...] = np.log(sd)
    return arrays


@compile_inline
def _compute_tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, within 1e-4, in a form that the compiler can vectorise."""
    x = _TANH_LIMIT if x > _TANH_LIMIT else x
    x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
    s = x * x
    numerator = np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s))
    denominator = np.float32(62370) + s * (np.float32(3150) + s * np.float32(28))
    return x * numerator / (np.float32(135135) + s * denominator)


@compile_inline
def _apply_tanh(values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = _compute_tanh(values[i])


@compile_inline
def _apply_tanh_gradient(d_outputs: np.ndarray, outputs: np.ndarray) -> None:
    for i in range(len(d_outputs)):
        d_outputs[i] *= _ONE - outputs[i] * outputs[i]


@compile_inline
def _add_into(total: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += values[i]


@compile_kernel
def forward(
    layers: Layers, inputs: np.ndarray, episode_starts: np.ndarray, hidden_state: np.ndarray
) -> Activations:
    """Run the network on `inputs` (n_rows, n_inputs), ordered by step, then by sequence.

    Args:
        episode_starts: Shape (n_rows,). A GRU's state is zeroed before these rows.
        hidden_state: A GRU's initial state (n_sequences, hidden), overwritten with the final one.
    """
    hidden1 = np.dot(inputs, layers.weight1)
    _apply_tanh(hidden1.ravel())
    hidden2 = gates = previous = recurrents = np.dot(hidden1, layers.weight2)
    if len(layers.loop):
        n, hidden = hidden_state.shape
        hidden2, previous = np.empty_like(hidden1), np.empty_like(hidden1)
        recurrents = np.empty_like(gates)
        for start in range(0, len(inputs), n):
            for row in range(start, start + n):
                for j in range(hidden):
                    previous[row, j] = 0 if episode_starts[row] else hidden_state[row - start, j]
            np.dot(previous[start : start + n], layers.loop, recurrents[start : start + n])
            for row in range(start, start + n):
                gate, recurrent, state = gates[row], recurrents[row], hidden_state[row - start]
                _add_into(gate, layers.bias2)
                for j in range(2 * hidden):
                    gate[j] = _HALF + _HALF * _compute_tanh(_HALF * (gate[j] + recurrent[j]))
                update, candidate = gate[hidden:], gate[2 * hidden :]
                recurrent = recurrent[2 * hidden :]
                for j in range(hidden):
                    candidate[j] = _compute_tanh(candidate[j] + gate[j] * recurrent[j])
                for j in range(hidden):
                    retained = update[j] * (previous[row, j] - candidate[j])
                    hidden2[row, j] = state[j] = candidate[j] + retained
    else:
        for row in range(len(hidden2)):
            for j in range(hidden2.shape[1]):
                hidden2[row, j] = _compute_tanh(hidden2[row, j] + layers.bias2[j])
    outputs = np.dot(layers.weight3, hidden2.T)
    for index in range(len(outputs)):
        for row in range(len(inputs)):
            outputs[index, row] += layers.bias3[index]
    return Activations(outputs, hidden1, hidden2, gates, previous, recurrents)


@compile_kernel
def backward(
    layers: Layers,
    transposed: tuple[np.ndarray, np.ndarray],
    inputs: np.ndarray,
    episode_starts: np.ndarray,
    n: int,
    cache: Activations,
    d_outputs: np.ndarray,
    gradient: Layers,
) -> None:
    """Backpropagate `d_outputs` (n_outputs, n_rows) through the pass `cache`, and add to `gradient`.

    Args:
        n: The number of sequences.
        transposed: Contiguous transposes of `weight2` and `loop`, which BLAS multiplies 25% faster.
    """
    _add_into(gradient.weight3.ravel(), np.dot(d_outputs, cache.hidden2).ravel())
    for index in range(len(d_outputs)):
        total = np.float32(0)
        for row in range(len(inputs)):
            total += d_outputs[index, row]
        gradient.bias3[index] += total
    d_gates = d_hidden2 = np.dot(d_outputs.T, layers.weight3)
    if len(layers.loop):
        hidden = len(layers.loop)
        d_gates = np.empty(cache.gates.shape, np.float32)
        d_recurrents = np.empty(cache.gates.shape, np.float32)
        for start in range(len(inputs) - n, -1, -n):
            for row in range(start, start + n):
                gate, d_gate, d_state = cache.gates[row], d_gates[row], d_hidden2[row]
                update, candidate = gate[hidden:], gate[2 * hidden :]
                d_update, d_candidate = d_gate[hidden:], d_gate[2 * hidden :]
                recurrent = cache.recurrents[row, 2 * hidden :]
                d_recurrent = d_recurrents[row, 2 * hidden :]
                for j in range(hidden):
                    d_output = d_state[j] * (_ONE - update[j])
                    d_candidate[j] = d_output * (_ONE - candidate[j] * candidate[j])
                for j in range(hidden):
                    d_update[j] = d_state[j] * (cache.previous[row, j] - candidate[j])
                for j in range(hidden):
                    d_gate[j] = d_candidate[j] * recurrent[j]
                    d_recurrent[j] = d_candidate[j] * gate[j]
                for j in range(2 * hidden):
                    d_recurrents[row, j] = d_gate[j] = d_gate[j] * gate[j] * (_ONE - gate[j])
            d_previous = np.dot(d_recurrents[start : start + n], transposed[1])
            for row in range(start, start + n if start else 0):
                update, d_earlier = (cache.gates[row, hidden:], d_hidden2[row - n])
                for j in range(0 if episode_starts[row] else hidden):
                    d_earlier[j] += d_previous[row - start, j] + d_hidden2[row, j] * update[j]
        _add_into(gradient.loop.ravel(), np.dot(cache.previous.T, d_recurrents).ravel())
    else:
        _apply_tanh_gradient(d_gates.ravel(), cache.hidden2.ravel())
    _add_into(gradient.weight2.ravel(), np.dot(cache.hidden1.T, d_gates).ravel())
    for row in range(len(inputs)):
        _add_into(gradient.bias2, d_gates[row])
    d_hidden1 = np.dot(d_gates, transposed[0])
    _apply_tanh_gradient(d_hidden1.ravel(), cache.hidden1.ravel())
    _add_into(gradient.weight1.ravel(), np.dot(inputs.T, d_hidden1).ravel())


@compile_kernel
def softmax(logits: np.ndarray) -> np.ndarray:
    """Return probabilities for `logits` (n_actions, n_rows), using a vectorisable exponential."""
    n_actions, n_rows = logits.shape
    probabilities = np.empty((n_actions, n_rows), np.float32)
    maxima, total = logits[0].copy(), np.zeros(n_rows, np.float32)
    for action in range(1, n_actions):
        for row in range(n_rows):
            maxima[row] = logits[action, row] if logits[action, row] > maxima[row] else maxima[row]
    for action in range(n_actions):
        for row in range(n_rows):
            u = (logits[action, row] - maxima[row]) * np.float32(1 / 64)
            u = u if u > -_HALF else -_HALF
            y = _ONE + u * (_ONE + u * (_HALF + u * (np.float32(1 / 6) + u * np.float32(1 / 24))))
            for _ in range(6):
                y *= y
            probabilities[action, row] = y
        _add_into(total, probabilities[action])
    for action in range(n_actions):
        for row in range(n_rows):
            probabilities[action, row] /= total[row]
    return probabilities

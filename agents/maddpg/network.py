"""A ReLU network with two hidden layers in torch, with explicit backpropagation.

At this size autograd's overhead and allocations cost as much as the matrix products. The tests
compare the gradients with autograd, and the optimiser with `torch.optim.Adam`.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .settings import Settings

_BETAS, _EPSILON = (0.9, 0.999), 1e-8  # Epsilon is inside the square root, which is slow on 0.
_relu_gradient = torch.ops.aten.threshold_backward.grad_input


class Network:
    """A network whose `state` has four rows: weights, target weights and Adam's two moments.

    Inputs have shape (batch, n_inputs) and outputs (n_outputs, batch), because narrow matrix products
    are several times faster in that layout.
    """

    def __init__(
        self, arrays: Mapping[str, np.ndarray], settings: Settings, device: torch.device
    ) -> None:
        self._shapes = {name: array.shape for name, array in arrays.items()}
        self._settings = settings
        flat = torch.from_numpy(np.concatenate([array.ravel() for array in arrays.values()]))
        self.state = torch.stack([flat, flat, 0 * flat, 0 * flat]).to(device)
        self._flat, self._flat_target, self._moment1, self._moment2 = self.state
        self.gradient = torch.zeros_like(self._flat)
        self.weights, self._gradients = map(self._unflatten, (self._flat, self.gradient))
        online_and_target = map(self._unflatten, self.state[:2])
        self._operands = [
            (bias1, weight1.T, bias2, weight2.T, bias3[:, None], weight3)
            for weight1, bias1, weight2, bias2, weight3, bias3 in online_and_target
        ]
        hidden = self._flat.new_empty((3, settings.batch_size, settings.hidden))
        self._hidden1, self._hidden2, self._buffer = hidden
        self._hidden2_t, self._buffer_t = hidden[1:].mT
        self._scratch = torch.empty_like(self._flat)
        self._max_norm = self._flat.new_tensor(settings.max_grad_norm)
        self._floor = self._flat.new_tensor(_EPSILON**2)

    def _unflatten(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([int(np.prod(shape)) for shape in self._shapes.values()])
        return [part.view(shape) for part, shape in zip(parts, self._shapes.values())]

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return the weights by layer name."""
        return dict(zip(self._shapes, (layer.cpu().numpy() for layer in self.weights)))

    def forward(
        self, inputs: Tensor, *, target: bool = False, delta: tuple[slice, Tensor] | None = None
    ) -> Tensor:
        """Run the network, or with `target` the target network, and cache the activations.

        Args:
            delta: Columns of `inputs`, and the values (n_columns, batch) to add to them.
        """
        bias1, weight1, bias2, weight2, bias3, weight3 = self._operands[target]
        torch.addmm(bias1, inputs, weight1, out=self._hidden1)
        if delta:
            self._hidden1.addmm_(delta[1].T, weight1[delta[0]].contiguous())
        torch.addmm(bias2, self._hidden1.relu_(), weight2, out=self._hidden2).relu_()
        return torch.addmm(bias3, weight3, self._hidden2_t)

    def _compute_hidden_gradients(self, output_gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss gradients at the pre-activations of both hidden layers."""
        torch.mm(output_gradient.T, self.weights[4], out=self._buffer)
        gradient2 = _relu_gradient(self._buffer, self._hidden2, 0, grad_input=self._hidden2)
        gradient1 = torch.mm(gradient2, self.weights[2], out=self._buffer)
        return _relu_gradient(gradient1, self._hidden1, 0, grad_input=gradient1), gradient2

    def compute_input_gradient(self, output_gradient: Tensor, columns: slice) -> Tensor:
        """Return the gradient (n_columns, batch) at input `columns` of the last forward pass."""
        self._compute_hidden_gradients(output_gradient)
        return self._operands[0][1][columns].contiguous() @ self._buffer_t

    def apply_gradients(self, output_gradient: Tensor, inputs: Tensor, step: int) -> None:
        """Backpropagate the last forward pass, take Adam step number `step`, and update the target."""
        weight1, bias1, weight2, bias2, weight3, bias3 = self._gradients
        torch.mm(output_gradient, self._hidden2, out=weight3)
        torch.sum(output_gradient, 1, out=bias3)
        gradient1, gradient2 = self._compute_hidden_gradients(output_gradient)
        torch.mm(self._hidden2_t, self._hidden1, out=weight2)
        torch.sum(gradient2, 0, out=bias2)
        torch.mm(self._buffer_t, inputs, out=weight1)
        torch.sum(gradient1, 0, out=bias1)

        settings, gradient = self._settings, self.gradient
        norm = torch.linalg.vector_norm(gradient)
        gradient.mul_(self._max_norm / torch.maximum(norm, self._max_norm))
        self._moment1.lerp_(gradient, 1 - _BETAS[0])
        squares = torch.addcmul(self._floor, gradient, gradient, out=self._scratch)
        self._moment2.lerp_(squares, 1 - _BETAS[1])
        rate = settings.learning_rate * (1 - _BETAS[1] ** step) ** 0.5 / (1 - _BETAS[0] ** step)
        denominator = torch.sqrt(self._moment2, out=self._scratch)
        self._flat.addcdiv_(self._moment1, denominator, value=-rate)
        self._flat_target.lerp_(self._flat, settings.target_rate)

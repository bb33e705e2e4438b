"""Call a user's policy with the arguments that its signature names."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Mapping
from typing import Any

import numpy as np

from _pursuit.arrays import as_array
from _pursuit.masks import MASK_KEYS

MASK_NAMES = (*MASK_KEYS, "mask", "masks")
_OPTIONAL_NAMES = (*MASK_NAMES, "key", "rng")


def is_torch_module(value: Any) -> bool:
    """Return whether `value` is a torch module, without importing torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def get_signature(function: Any) -> inspect.Signature | None:
    """Return the signature of a callable or of a module's `forward`, if it has one."""
    try:
        target = function.forward if is_torch_module(function) else function
        return inspect.signature(target, annotation_format=Format.FORWARDREF)
    except TypeError, ValueError:
        return None


class PolicyCaller:
    """Passes action masks and random numbers to a `function` that has parameters for them.

    A parameter with a default other than None is the user's own, and is left alone.

    Args:
        positional: The names of the arguments that follow the observations, for the error message.

    Raises:
        TypeError: `function` cannot be called with these arguments.
    """

    def __init__(self, function: Any, *positional: str) -> None:
        self._is_module, self._names = is_torch_module(function), list[str]()
        if (signature := get_signature(function)) is None:
            return
        for index, (name, parameter) in enumerate(signature.parameters.items()):
            is_unset = parameter.default is None or parameter.default is parameter.empty
            if name in _OPTIONAL_NAMES and is_unset and index > len(positional):
                self._names.append(name)
        expected = ("observations", *positional)
        try:
            signature.bind(*expected, **dict.fromkeys(self._names))
        except TypeError as error:
            name = getattr(function, "__name__", type(function).__name__)
            raise TypeError(
                f"The policy {name}({', '.join(signature.parameters)}) must take "
                f"({', '.join(expected)}), and optionally action_mask, key and rng: {error}. Use "
                "pursuit_env.per_agent(policy) for (observation, agent), and "
                "pursuit_env.wrap_recurrent(policy, initial_state) for (observations, state)."
            ) from None

    def call(
        self, function: Any, observations: Any, *args: Any, masks: Any = None, rng: Any
    ) -> Any:
        """Return the output of `function`, or of a copy of it. A torch module receives tensors.

        Args:
            masks: The action masks, or None if the environment has none.
            rng: A NumPy generator. Each call draws equally often from it, which keeps noise paired.
        """
        if self._is_module:
            observations, masks = (convert_to_tensors(function, v) for v in (observations, masks))
        options = {
            name: masks if name in MASK_NAMES else _create_noise_source(name, rng)
            for name in self._names
        }
        return function(observations, *args, **options)


def _create_noise_source(name: str, rng: np.random.Generator) -> Any:
    seed = int(rng.random() * 2**31)
    if name == "rng":
        return np.random.default_rng(seed)
    return sys.modules["jax"].random.PRNGKey(seed) if "jax" in sys.modules else seed


def convert_to_tensors(module: Any, values: Any) -> Any:
    """Return an array, or a dict of them, on the device of `module`, with masks left boolean."""
    if isinstance(values, Mapping):
        return {key: convert_to_tensors(module, value) for key, value in values.items()}
    if not isinstance(values, np.ndarray):
        return values
    torch = sys.modules["torch"]
    parameter = next(module.parameters(), torch.empty(0))
    dtype = torch.bool if values.dtype == bool else parameter.dtype
    return torch.from_numpy(values).to(parameter.device, dtype)


def convert_output(output: Any) -> np.ndarray:
    """Return a policy's actions as an array."""
    if hasattr(output, "detach"):
        output = as_array(output.float() if output.is_floating_point() else output)
    if isinstance(output, dict) or (isinstance(output, tuple) and np.ndim(output[0])):
        raise ValueError(
            f"A policy returns its actions alone, got a {type(output).__name__}. For one that "
            "returns (actions, state), use pursuit_env.wrap_recurrent(policy, initial_state)."
        )
    return np.asarray(output)

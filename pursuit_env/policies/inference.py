"""Run user code that may call torch modules without changing those modules."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def use_eval_mode(modules: Iterable[Any] = ()) -> Iterator[None]:
    """Put `modules`, and every torch module that this thread calls, in eval mode for the block.

    In training mode a forward pass updates BatchNorm statistics and applies dropout. A forward hook
    finds the modules, so it also covers those behind a lambda or a bound method.
    """
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    thread_id, switched_modules = threading.get_ident(), []

    def set_eval_mode(module: Any, inputs: Any = None) -> None:
        if module.training and threading.get_ident() == thread_id:
            for submodule in module.modules():
                if submodule.training:
                    switched_modules.append(submodule)
                    submodule.training = False

    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(set_eval_mode):
            for module in modules:
                set_eval_mode(module)
            yield
    finally:
        for module in switched_modules:
            module.training = True


@contextmanager
def use_inference_mode(function: Any) -> Iterator[None]:
    """Disable gradients, and use eval mode, in a block that calls the policy `function`."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    owner = getattr(function, "__self__", function)
    with torch.no_grad(), use_eval_mode([owner] if isinstance(owner, torch.nn.Module) else []):
        yield

"""Save and restore a policy's attributes without replacing its torch modules.

A copied module would be detached from its optimiser. So modules, parameters and optimisers keep
their identity and their weights, and only a module's other attributes, such as its hidden state,
are saved.
"""

import copy
import sys
from typing import Any


def copy_attributes(policy: Any) -> list[dict[str, Any]]:
    """Return deep copies of the attributes of `policy` and of the torch modules among them."""
    return copy.deepcopy(*_collect_attributes(policy))


def restore_attributes(policy: Any, saved: list[dict[str, Any]]) -> None:
    """Restore in place what `copy_attributes` returned. `saved` can be restored again."""
    attribute_dicts, memo = _collect_attributes(policy)
    for attributes, saved_attributes in zip(attribute_dicts, copy.deepcopy(saved, memo)):
        attributes.update(saved_attributes)


def _collect_attributes(policy: Any) -> tuple[list[dict[str, Any]], dict[int, Any]]:
    """Return the attribute dicts to save, and a `deepcopy` memo of the objects to share."""
    owners, shared = [policy], []
    if torch := sys.modules.get("torch"):
        for value in (policy, *vars(policy).values()):
            if isinstance(value, torch.nn.Module):
                owners += value.modules()
                shared += value.parameters()
            elif isinstance(value, torch.optim.Optimizer):
                shared.append(value)
    return [vars(owner) for owner in owners], {id(item): item for item in owners + shared}

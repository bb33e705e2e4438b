"""Action masks describe the real simulator state, so no intervention may change them."""

from collections.abc import Mapping
from typing import Any

MASK_KEYS = (
    "action_mask",
    "action_masks",
    "avail_actions",
    "available_actions",
    "legal_actions",
    "legal_moves",
    "valid_actions",
)


def find_action_mask(value: Any) -> Any:
    """Return the entry under one of `MASK_KEYS` in an observation or info, at any depth, or None."""
    if not isinstance(value, Mapping):
        return None
    masks = (item if key in MASK_KEYS else find_action_mask(item) for key, item in value.items())
    return next((mask for mask in masks if mask is not None), None)

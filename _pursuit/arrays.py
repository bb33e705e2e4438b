"""Conversion of third-party arrays and tensors to NumPy."""

from typing import Any

import numpy as np


def as_array(value: Any) -> np.ndarray:
    """Convert `value`, an array-like or a torch tensor on any device, to a NumPy array."""
    return value.detach().cpu().numpy() if hasattr(value, "detach") else np.asarray(value)

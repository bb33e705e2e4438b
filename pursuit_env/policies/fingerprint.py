"""Fingerprints that identify a policy by its actions. Run descriptions store them."""

import numpy as np

from _pursuit.storage import compute_digest
from pursuit_env.policies.policy import Policy

_WORLD_COUNT = 4


def compute_action_fingerprint(actions: np.ndarray) -> str:
    """Return a digest of `actions`, of any shape, rounded to two decimals."""
    return compute_digest((actions.round(2) + 0.0).tobytes())  # Adding 0.0 turns -0.0 into 0.0.


def compute_policy_fingerprint(policy: Policy) -> str:
    """Return a digest of the actions of `policy` on fixed observations. This reseeds and resets it."""
    policy.start(_WORLD_COUNT, 0)
    shape = (_WORLD_COUNT, len(policy.agents), policy.layout.size)
    return compute_action_fingerprint(policy(np.random.default_rng(0).uniform(-1, 1, shape)))

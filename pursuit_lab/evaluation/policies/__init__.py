"""One protocol for batched policies, its adapters, and the checks on a user's policy."""

"""Compute collaboration results from episodes, for wrappers and recordings alike."""

"""Wrappers for PettingZoo and VMAS environments, and for pursuit-collab's Gymnasium ones."""

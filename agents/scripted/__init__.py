"""Scripted agents, which need no weights and so support any rules."""

"""Adapters for the loaded policies of training libraries, none of which is a dependency."""

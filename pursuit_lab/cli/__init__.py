"""The `pursuit-collab` command."""

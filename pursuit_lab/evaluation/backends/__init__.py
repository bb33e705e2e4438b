"""One protocol for batched environments, and one module per environment family."""

"""Code shared by all algorithms: run configuration, rollouts, checkpoints, weights and the loop."""

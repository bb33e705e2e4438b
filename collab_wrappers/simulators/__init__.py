"""Read positions from third-party simulators, and compute counterfactual observations in them."""

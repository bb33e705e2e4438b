"""The evaluation pipeline: every metric is a paired rollout under an intervention."""

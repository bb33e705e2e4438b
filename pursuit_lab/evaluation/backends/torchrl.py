"""Find the environment inside TorchRL's wrappers, as BenchMARL makes them."""

from typing import Any

from _pursuit.classes import is_instance_by_name

# These transforms leave observations, actions and rewards as they are.
_NEUTRAL_TRANSFORMS = {"Compose", "InitTracker", "RewardSum", "TensorDictPrimer", "DoubleToFloat"}


def unwrap_torchrl(env: Any) -> Any:
    """Return the VMAS or PettingZoo environment in `env` if that is TorchRL's, or else `env`."""
    if is_instance_by_name(env, "torchrl", "TransformedEnv"):
        names = {type(module).__name__ for module in env.transform.modules()} - {"ModuleList"}
        if others := sorted(names - _NEUTRAL_TRANSFORMS):
            raise TypeError(
                f"TorchRL's transforms {', '.join(others)} would be skipped. Make the environment "
                "without them, and apply any change to observations or actions inside the policy."
            )
        return unwrap_torchrl(env.base_env)
    if is_instance_by_name(env, "torchrl", "BatchedEnvBase"):  # SerialEnv or ParallelEnv
        return unwrap_torchrl(env.create_env_fn[0](**env.create_env_kwargs[0]))
    names = {"VmasWrapper", "PettingZooWrapper"}
    return env._env if any(is_instance_by_name(env, "torchrl", name) for name in names) else env

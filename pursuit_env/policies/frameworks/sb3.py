"""Stable-Baselines3 and sb3-contrib. Actions are deterministic, as in `evaluate_policy`."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from _pursuit.classes import is_instance_by_name
from pursuit_env.policies.frameworks.common import create_policy, map_arrays, select_inputs
from pursuit_env.policies.inference import use_eval_mode

_PACKAGE = "stable_baselines3"


def is_sb3_model(value: Any) -> bool:
    """Return whether `value` is a model, or the policy of one."""
    return any(is_instance_by_name(value, _PACKAGE, n) for n in ("BaseAlgorithm", "BasePolicy"))


def is_sb3_pair(value: Any) -> bool:
    """Return whether `value` is `(model, vec_normalize)` or `(model, False)`."""
    if not (isinstance(value, tuple) and len(value) == 2 and is_sb3_model(value[0])):
        return False
    return value[1] is False or is_instance_by_name(value[1], _PACKAGE, "VecNormalize")


def find_vec_normalize(
    model: Any, advice: str, fallback: Any = None, is_raw: Callable[[Any], bool] | None = None
) -> Any:
    """Return the `VecNormalize` of `model`, or else `fallback`, preferring one with statistics.

    Args:
        advice: How to pass the statistics, for the error message.
        is_raw: Tests whether a batch of observations is unnormalised, if the environment is known.

    Raises:
        ValueError: The model needs statistics that neither has.
    """
    candidates = [*filter(None, [model.get_vec_normalize_env(), fallback])]
    trained = [item for item in candidates if not item.norm_obs or _has_statistics(item.obs_rms)]
    if trained or not model.num_timesteps or model._last_original_obs is None:
        return next(iter(trained or candidates), None)
    # An on-policy model stores raw observations only behind VecNormalize, an off-policy one always.
    is_off_policy = is_instance_by_name(model, _PACKAGE, "OffPolicyAlgorithm")
    has_inputs = model._last_obs is not None  # `load(path, env)` discards them.
    if (
        is_off_policy
        and has_inputs
        and (is_raw(model._last_obs) if is_raw else _is_provably_raw(model))
    ):
        return next(iter(candidates), None)
    verb = "may have been" if is_off_policy and not (is_raw and has_inputs) else "was"
    raise ValueError(
        f"This model {verb} trained behind VecNormalize, whose statistics a saved model lacks. {advice}"
    )


def _has_statistics(obs_rms: Any) -> bool:
    entries = obs_rms.values() if isinstance(obs_rms, dict) else [obs_rms]
    return all(entry.count >= 1 for entry in entries)


def _is_provably_raw(model: Any) -> bool:
    """Test an off-policy model's last two batches, which are consecutive steps if both are raw.

    Otherwise one is the other normalised, which changes each nonzero value and preserves order.
    """
    inputs, originals = model._last_obs, model._last_original_obs
    keys = inputs if isinstance(inputs, dict) else [...]
    for batch, original in ((inputs[k].astype(float), originals[k].astype(float)) for k in keys):
        is_reordered = np.diff(batch, axis=0) * np.diff(original, axis=0) < 0
        if not (is_reordered.any() or ((batch == original) & (batch != 0)).any()):
            return False
    return True


def adapt_sb3(player: Any) -> Callable[..., Any]:
    """Return one agent's policy for a model, its policy, or a pair of one and its `VecNormalize`."""
    model, vec_normalize = player if isinstance(player, tuple) else (player, None)
    is_model = is_instance_by_name(model, _PACKAGE, "BaseAlgorithm")
    network = model.policy if is_model else model
    advice = (
        "Pass the pair (model, VecNormalize.load(path, venv)), or (model, False) if its "
        "observations were not normalised."
    )
    if vec_normalize is None and is_model:
        vec_normalize = find_vec_normalize(model, advice)
    elif vec_normalize is None:
        warnings.warn(f"An SB3 policy has no record of VecNormalize. {advice}", stacklevel=2)
    takes_masks = is_instance_by_name(network, "sb3_contrib", "MaskableActorCriticPolicy")

    def swap_axes(state: Any) -> Any:  # SB3 has the layer first, and we have the world first.
        return state and map_arrays(lambda array: array.swapaxes(0, 1), state)

    def step(observations: Any, state: Any, action_mask: Any, rng: Any) -> tuple[Any, Any]:
        inputs = select_inputs(observations, space := network.observation_space)
        if isinstance(inputs, np.ndarray) and inputs[0].size != np.prod(space.shape or 1):
            raise ValueError(
                f"The model's observation space is {space}, and an agent observes the shape "
                f"{inputs.shape[1:]}. Pass the observation wrappers of its training as wrapper=. "
                "In our game, agents.sb3.SB3Agent takes a model that controls the whole team."
            )
        inputs = vec_normalize.normalize_obs(inputs) if vec_normalize else inputs
        options = {"action_masks": action_mask} if takes_masks else {}
        with use_eval_mode([network]):  # `predict` would not restore the training mode.
            actions, state = network.predict(inputs, swap_axes(state), None, True, **options)
        return actions, swap_axes(state)

    def create_state(num_envs: int) -> tuple[np.ndarray, ...]:
        layer_count, _, size = network.lstm_hidden_state_shape
        return tuple(np.zeros((2, num_envs, layer_count, size), np.float32))

    return create_policy(model, step, create_state if hasattr(network, "lstm_actor") else None)

"""RLlib's modules and algorithms. Actions are deterministic, as in `forward_inference`."""

from collections.abc import Callable
from typing import Any

from _pursuit.arrays import as_array
from _pursuit.classes import is_instance_by_name
from pursuit_env.policies.calling import convert_to_tensors
from pursuit_env.policies.frameworks.common import (
    create_policy,
    get_group_name,
    map_arrays,
    select_inputs,
)

_DEFAULT_CONNECTORS = {  # The adapter does the work of these.
    "AddObservationsFromEpisodesToBatch",
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AgentToModuleMapping",
    "BatchIndividualItems",
    "GetActions",
    "ListifyDataForVectorEnv",
    "ModuleToAgentUnmapping",
    "NormalizeAndClipActions",
    "NumpyToTensor",
    "RemoveSingleTsTimeRankFromBatch",
    "TensorToNumpy",
    "UnBatchToIndividualItems",
}


def is_rllib_policy(value: Any) -> bool:
    """Return whether `value` is an `RLModule`, a `MultiRLModule` or an `Algorithm`."""
    return any(is_instance_by_name(value, "ray", name) for name in ("RLModule", "Algorithm"))


def adapt_rllib(player: Any, agent: str) -> Callable[..., Any]:
    """Return the policy of `agent`. A module's actions are unsquashed, which is RLlib's default."""
    from ray.rllib.utils.spaces.space_utils import unsquash_action

    module, is_normalized = player, True
    if is_instance_by_name(player, "ray", "Algorithm"):
        _check_algorithm(player)
        module, is_normalized = _get_mapped_module(player, agent), player.config.normalize_actions
    elif is_instance_by_name(player, "ray", "MultiRLModule"):
        module = _get_named_module(player, agent)
    is_recurrent = module.is_stateful()

    def step(observations: Any, state: Any, action_mask: Any, rng: Any) -> tuple[Any, Any]:
        inputs = select_inputs(observations, module.observation_space)
        batch = {"obs": map_arrays(lambda array: convert_to_tensors(module, array), inputs)}
        if is_recurrent:  # It takes sequences, here of one step.
            batch = {"obs": map_arrays(lambda t: t[:, None], batch["obs"]), "state_in": state}
        output = module.forward_inference(batch)
        if (actions := output.get("actions")) is None:
            logits, distribution = (
                output["action_dist_inputs"],
                module.get_inference_action_dist_cls(),
            )
            actions = distribution.from_logits(logits).to_deterministic().sample()
        actions = as_array(actions[:, 0] if is_recurrent else actions)
        actions = unsquash_action(actions, module.action_space) if is_normalized else actions
        return actions, output.get("state_out")

    def create_state(num_envs: int) -> Any:
        def expand_row(row: Any) -> Any:
            return convert_to_tensors(module, as_array(row)[None].repeat(num_envs, axis=0))

        return map_arrays(expand_row, module.get_initial_state())

    return create_policy(player, step, create_state if is_recurrent else None)


def _check_algorithm(algorithm: Any) -> None:
    """Raise if `algorithm` computes actions with more than its modules and default connectors."""
    config, runner = algorithm.config, algorithm.env_runner
    if not config.enable_env_runner_and_connector_v2:
        raise TypeError(
            "RLlib's old API stack has no RLModule. Pass pursuit_env.per_agent(lambda observation, "
            "agent: algorithm.compute_single_action(observation, policy_id=..., explore=False))."
        )
    names = []
    for name in ("env_to_module", "module_to_env"):
        if getattr(config, f"_{name}_connector") is None:
            continue
        if (pipeline := getattr(runner, f"_{name}", None)) is None:  # There is no local runner.
            names.append(f"{name}_connector")
        else:
            names += sorted({type(c).__name__ for c in pipeline.connectors} - _DEFAULT_CONNECTORS)
    if names:
        raise TypeError(
            f"RLlib's connectors {', '.join(names)} would be skipped. Pass the module, "
            "algorithm.get_module(module_id), with a wrapper= that does their work."
        )


def _get_mapped_module(algorithm: Any, agent: str) -> Any:
    if not algorithm.config.is_multi_agent:
        return algorithm.get_module()
    advice = "Pass {agent: algorithm.get_module(module_id), ...}."
    try:
        module_id = algorithm.config.policy_mapping_fn(agent, None)
    except Exception as error:
        raise ValueError(
            f"policy_mapping_fn({agent!r}, None) raised {error!r}. {advice}"
        ) from error
    if (module := algorithm.get_module(module_id)) is None:
        raise ValueError(f"The algorithm has no module {module_id!r}, for {agent}. {advice}")
    return module


def _get_named_module(modules: Any, agent: str) -> Any:
    """Return the only module, or the one that is named after `agent` or its group."""
    module_ids = list(modules.keys())
    for module_id in module_ids if len(module_ids) == 1 else (agent, get_group_name(agent)):
        if module_id in module_ids:
            return modules[module_id]
    raise ValueError(
        f"None of the modules {', '.join(module_ids)} is named after {agent}. "
        "Pass {agent: multi_rl_module[module_id], ...}."
    )

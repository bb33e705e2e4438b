"""VMAS through TorchRL, in either order of wrapping. It runs in TorchRL's own virtual environment."""

import torch
import vmas
from torchrl.envs import VmasEnv, VmasWrapper, check_env_specs

from collab_wrappers import PendulumProbe, ScoreCollaboration

OPTIONS = {"num_envs": 40, "max_steps": 50, "seed": 0, "n_agents": 3}
TEAM = ["agent_0", "agent_1", "agent_2"]


def wrap_env(env):
    return ScoreCollaboration(PendulumProbe(env, team=TEAM))


def collect_rollout(env, gain):
    def compute_actions(tensordict):
        observations = tensordict["agents", "observation"]
        return tensordict.set(
            ("agents", "action"),
            (gain * observations[..., -2:] - observations[..., :2]).clip(-1, 1),
        )

    check_env_specs(env)
    env.set_seed(1)
    return env.rollout(60, compute_actions, break_when_any_done=False)["next", "agents"]


unprobed = collect_rollout(VmasEnv("simple_spread", **OPTIONS), 0)
for make_env in (
    lambda: wrap_env(VmasEnv("simple_spread", **OPTIONS)),
    lambda: VmasWrapper(wrap_env(vmas.make_env("simple_spread", **OPTIONS))),
):
    independent = collect_rollout(make_env(), 0)
    assert torch.equal(independent["observation"][..., :4], unprobed["observation"][..., :4])
    assert not torch.equal(independent["observation"], unprobed["observation"])
    info = collect_rollout(env := make_env(), 3)["info"][0, 49, 0]
    assert abs(info["collaboration_score"].item() - env.collaboration_result.score) < 1e-6
    assert info["collaboration_p_value"].item() < 0.01
print("passed")

"""Independent PPO in TorchRL, on short episodes. The score arrives in the collector's batches.

Install, in a clone: pip install . torchrl
"""

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torchrl.collectors import Collector
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, ProbabilisticActor, TanhNormal
from torchrl.objectives import ClipPPOLoss

import pursuit_env

STEPS_PER_BATCH = 2_000  # 80 episodes of 25 steps, which are pooled into one result


def make_ppo(group: str, input_size: int) -> tuple[ProbabilisticActor, ClipPPOLoss]:
    """Return an actor that all agents of `group` share, and its loss."""
    observation, parameters = (group, "observation"), [(group, "loc"), (group, "scale")]
    network = torch.nn.Sequential(MLP(input_size, 4, num_cells=[64, 64]), NormalParamExtractor())
    actor = ProbabilisticActor(
        TensorDictModule(network, [observation], parameters),
        in_keys=parameters,
        out_keys=[(group, "action")],
        distribution_class=TanhNormal,
        return_log_prob=True,
    )
    value = MLP(input_size, 1, num_cells=[64, 64])
    loss = ClipPPOLoss(actor, TensorDictModule(value, [observation], [(group, "value")]))
    keys = ("action", "reward", "value", "done", "terminated", "advantage", "value_target")
    loss.set_keys(**{key: (group, key) for key in keys})
    loss.make_value_estimator(gamma=0.95, lmbda=0.9)
    return actor, loss


def main() -> None:
    torch.manual_seed(0)
    parallel_env = pursuit_env.parallel_env(max_cycles=25, info_layout="flat")
    env = PettingZooWrapper(parallel_env, seed=0)  # its groups are "predator" and "prey"
    input_size = parallel_env.observation_space("prey_0").shape[0]
    actors, losses = zip(*(make_ppo(group, input_size) for group in env.group_map))
    optimizer = torch.optim.Adam(torch.nn.ModuleList(losses).parameters(), 1e-3)
    collector = Collector(
        env,
        TensorDictSequential(*actors),
        frames_per_batch=STEPS_PER_BATCH,
        total_frames=2 * STEPS_PER_BATCH,
    )
    for batch in collector:
        for loss in losses:
            with torch.no_grad():
                loss.value_estimator(batch)
            for _ in range(4):
                optimizer.zero_grad()
                terms = loss(batch)
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                optimizer.step()
        info = batch["next", "predator", "info"][-1, 0]  # the last step, any agent
        if info["collaboration_valid"]:
            score, p_value = info["collaboration_score"], info["collaboration_p_value"]
            print(f"collaboration score {score:.6f}, p = {p_value:.3f}")
    collector.shutdown()


if __name__ == "__main__":
    main()

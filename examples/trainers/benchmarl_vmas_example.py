"""BenchMARL's MAPPO in one of its own VMAS tasks, probed and scored while it stays batched.

Install, in a clone: environments/create.sh benchmarl (into .venvs/benchmarl)
"""

import tempfile
from collections.abc import Callable
from typing import Any

from benchmarl.algorithms import MappoConfig
from benchmarl.environments.vmas.common import VmasClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from tensordict import TensorDictBase

from collab_wrappers import PendulumProbe, ScoreCollaboration


class ScoredVmasTask(VmasClass):
    """Any VMAS task, with all of its agents as the team."""

    def get_env_fun(self, *arguments: Any, **options: Any) -> Callable[[], Any]:
        make_env = super().get_env_fun(*arguments, **options)
        return lambda: ScoreCollaboration(PendulumProbe(env := make_env(), team=env.agent_names))


class ScoreCallback(Callback):
    def on_batch_collected(self, batch: TensorDictBase) -> None:
        info = batch["next", "agents", "info"][0, -1, 0]  # Short episodes share one pooled result.
        score, p_value = info["collaboration_score"].item(), info["collaboration_p_value"].item()
        print(f"collaboration score {score:.6f}, p = {p_value:.3f}")


def main() -> None:
    config = ExperimentConfig.get_from_yaml()
    config.loggers = []  # The default includes Weights & Biases.
    config.evaluation = config.render = config.create_json = False
    config.max_n_frames = 4_000
    config.on_policy_n_envs_per_worker = 20
    config.on_policy_collected_frames_per_batch = 2_000
    config.on_policy_minibatch_size = 500
    config.on_policy_n_minibatch_iters = 2
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(
            task=ScoredVmasTask("simple_spread", {"max_steps": 100, "n_agents": 3}),
            algorithm_config=MappoConfig.get_from_yaml(),
            model_config=MlpConfig.get_from_yaml(),
            seed=0,
            config=config,
            callbacks=[ScoreCallback()],
        ).run()


if __name__ == "__main__":
    main()

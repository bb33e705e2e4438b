"""BenchMARL's MAPPO. The score arrives in the batches that a callback receives.

Install, in a clone: environments/create.sh benchmarl (into .venvs/benchmarl)
"""

import itertools
import tempfile
from collections.abc import Callable

from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from tensordict import TensorDictBase
from torchrl.envs import PettingZooWrapper

import pursuit_env


class PursuitTask(PettingZooClass):
    """The task. Its `config` holds the environment's options."""

    def get_env_fun(
        self, num_envs: int, continuous_actions: bool, seed: int, device: str
    ) -> Callable[[], PettingZooWrapper]:
        options = self.config | {"continuous_actions": continuous_actions}
        seeds = itertools.count(seed)  # with one seed, every copy would get the same starts
        return lambda: PettingZooWrapper(
            pursuit_env.parallel_env(**options), return_state=True, seed=next(seeds), device=device
        )

    def supports_continuous_actions(self) -> bool:
        return True

    def supports_discrete_actions(self) -> bool:
        return True


class ScoreCallback(Callback):
    def on_batch_collected(self, batch: TensorDictBase) -> None:
        last_steps = batch["next"][batch["next", "done"].squeeze(-1)]
        for info in last_steps["predator", "info"][:, 0]:  # any agent: they share one result
            if info["collaboration_valid"]:
                score, p_value = info["collaboration_score"], info["collaboration_p_value"]
                print(f"collaboration score {score:.6f}, p = {p_value:.3f}")


def main() -> None:
    config = ExperimentConfig.get_from_yaml()
    config.loggers = []  # the default includes Weights & Biases
    config.evaluation = config.render = config.create_json = False
    config.max_n_frames = 2_000
    config.on_policy_n_envs_per_worker = 2
    config.on_policy_collected_frames_per_batch = 1_000
    config.on_policy_minibatch_size = 250
    config.on_policy_n_minibatch_iters = 2
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(
            task=PursuitTask("pursuit", {"max_cycles": 500, "info_layout": "flat"}),
            algorithm_config=MappoConfig.get_from_yaml(),
            model_config=MlpConfig.get_from_yaml(),
            seed=0,
            config=config,
            callbacks=[ScoreCallback()],
        ).run()


if __name__ == "__main__":
    main()

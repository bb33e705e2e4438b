"""This package's workloads for `compare.py`, through its public interfaces."""

from typing import Any

import pursuit_env
import workloads as w
from collab_wrappers import ccm, ccm_all_pairs

OPTIONS: dict[str, Any] = {"dimension": w.DIMENSION, "delay": 1, "exclusion": 0, "surrogates": 0}


def make_vec_env_workload(n_worlds: int) -> w.Workload:
    from agents.sb3 import PursuitVecEnv

    return w.make_vector_workload(PursuitVecEnv(n_worlds), n_worlds)


def make_maddpg_workload(_: int) -> w.Workload:
    from agents.maddpg.trainer import Trainer
    from agents.training.run import Run

    trainer = Trainer(Run())
    while not trainer.n_updates:
        trainer.run_round()
    return w.repeat_workload((trainer.run_round, trainer.n_envs * w.EPISODE_STEPS), 8)


def make_ippo_workload(n_worlds: int) -> w.Workload:
    from agents.ppo.settings import Settings
    from agents.ppo.trainer import Run, Trainer

    settings = Settings(n_envs=n_worlds, rollout_steps=w.ROLLOUT_STEPS[n_worlds])
    env = {"continuous_actions": False}
    trainer = Trainer(Run(team="ippo", prey="ippo", settings=settings, env=env, episodes=10**7))
    trainer.run_round()  # compile
    return trainer.run_round, trainer.n_envs * trainer.n_steps


def make_ccm_workload(length: int, sizes: list[int]) -> w.Workload:
    cause, effect = w.generate_series(length)
    ccm(cause=cause[:99], effect=effect[:99], **OPTIONS)  # compile
    options: dict[str, Any] = OPTIONS | {"library_sizes": sizes, "samples": w.SAMPLE_COUNT}
    return lambda: ccm(cause=cause, effect=effect, **options), 1


def make_pairs_workload(length: int) -> w.Workload:
    table = w.generate_series(length, w.SERIES_COUNT).T
    return lambda: ccm_all_pairs(table, **OPTIONS), 1


if __name__ == "__main__":
    make_parallel_env = pursuit_env.parallel_env
    w.run_benchmark(
        scored=lambda steps: w.make_parallel_workload(make_parallel_env(), steps),
        parallel=lambda steps: w.make_parallel_workload(make_parallel_env("pursuit-v0"), steps),
        aec=lambda steps: w.make_aec_workload(pursuit_env.env("pursuit-v0"), steps),
        vector=lambda n_worlds: w.make_vector_workload(pursuit_env.vector_env(n_worlds), n_worlds),
        vec_env=make_vec_env_workload,
        maddpg=make_maddpg_workload,
        ippo=make_ippo_workload,
        curve=lambda length: make_ccm_workload(length, w.get_library_sizes(length)),
        whole=lambda length: make_ccm_workload(length, [length]),
        pairs=make_pairs_workload,
    )

"""MPE2's simple_tag with no obstacles and continuous actions, directly and through SuperSuit."""

from mpe2 import simple_tag_v4

import workloads as w

OPTIONS = {"num_obstacles": 0, "continuous_actions": True}


def make_parallel_workload(steps: int) -> w.Workload:
    return w.make_parallel_workload(simple_tag_v4.parallel_env(max_cycles=steps, **OPTIONS), steps)


def make_aec_workload(steps: int) -> w.Workload:
    return w.make_aec_workload(simple_tag_v4.env(max_cycles=steps, **OPTIONS), steps)


def make_vec_env_workload(n_worlds: int) -> w.Workload:
    import supersuit

    env = supersuit.pad_observations_v0(simple_tag_v4.parallel_env(**OPTIONS))
    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    env = supersuit.concat_vec_envs_v1(env, n_worlds, num_cpus=2, base_class="stable_baselines3")
    return w.make_vector_workload(env, n_worlds)


if __name__ == "__main__":
    factories = dict.fromkeys(("scored", "parallel"), make_parallel_workload)
    w.run_benchmark(**factories, aec=make_aec_workload, vec_env=make_vec_env_workload)

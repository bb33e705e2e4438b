"""FastCCM, on the CPU."""

import numpy as np
from fastccm import PairwiseCCM

import workloads as w

ESTIMATOR = PairwiseCCM()


def embed_series(length: int, count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    series = w.generate_series(length, count).astype(np.float32)
    states = [np.lib.stride_tricks.sliding_window_view(row, w.DIMENSION).copy() for row in series]
    return states, [state[:, -1:].copy() for state in states]


def compute_skills(states: list, targets: list, size: int | None = None) -> np.ndarray:
    count = len(states[0])
    return ESTIMATOR.score_matrix(
        states, targets, library_size=size or count, sample_size=count, exclusion_window=0
    )


def make_curve_workload(length: int) -> w.Workload:
    states, targets = embed_series(length, 2)
    sizes = w.get_library_sizes(length) * w.SAMPLE_COUNT
    return lambda: [compute_skills(states[1:], targets[:1], size) for size in sizes], 1


def make_whole_workload(length: int) -> w.Workload:
    states, targets = embed_series(length, 2)
    return lambda: compute_skills(states[1:], targets[:1]), 1


def make_pairs_workload(length: int) -> w.Workload:
    states, targets = embed_series(length, w.SERIES_COUNT)
    return lambda: compute_skills(states, targets), 1


w.run_benchmark(curve=make_curve_workload, whole=make_whole_workload, pairs=make_pairs_workload)

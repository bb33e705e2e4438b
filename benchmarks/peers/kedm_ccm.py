"""kEDM, with exact neighbours."""

import kedm
import numpy as np

import workloads as w


def make_curve_workload(length: int) -> w.Workload:
    cause, effect = w.generate_series(length).astype(np.float32)
    sizes = w.get_library_sizes(length)
    options = {"lib_sizes": sizes, "sample": w.SAMPLE_COUNT, "E": w.DIMENSION, "Tp": 0}
    return lambda: kedm.ccm(effect, cause, **options), 1


def make_whole_workload(length: int) -> w.Workload:
    cause, effect = w.generate_series(length).astype(np.float32)
    return lambda: kedm.eval_simplex(effect, effect, target=cause, E=w.DIMENSION, Tp=0), 1


def make_pairs_workload(length: int) -> w.Workload:
    table = np.ascontiguousarray(w.generate_series(length, w.SERIES_COUNT).T, np.float32)
    return lambda: kedm.xmap(table, [w.DIMENSION] * w.SERIES_COUNT, Tp=0), 1


w.run_benchmark(curve=make_curve_workload, whole=make_whole_workload, pairs=make_pairs_workload)

"""pyEDM. Its CCM maps both directions in one call, so a call counts as two curves."""

import pandas as pd
import pyEDM

import workloads as w


def generate_dataframe(length: int, count: int = 2) -> pd.DataFrame:
    return pd.DataFrame(w.generate_series(length, count).T).add_prefix("s").reset_index()


def make_curve_workload(length: int) -> w.Workload:
    data, sizes = generate_dataframe(length), w.get_library_sizes(length)
    # Its process pool slows down shorter series.
    options = {"sample": w.SAMPLE_COUNT, "E": w.DIMENSION, "parallel": length > 5_000}
    return lambda: pyEDM.CCM(data, "s1", "s0", sizes, **options), 2


def compute_skill(data: pd.DataFrame) -> float:
    rows = [1, len(data)]
    result = pyEDM.Simplex(data, "s1", "s0", rows, rows, E=w.DIMENSION, Tp=0)
    return result["Observations"].corr(result["Predictions"])


def make_whole_workload(length: int) -> w.Workload:
    data = generate_dataframe(length)
    return lambda: compute_skill(data), 1


def make_pairs_workload(length: int) -> w.Workload:
    data = generate_dataframe(length, w.SERIES_COUNT)
    return lambda: pyEDM.CrossMap_Matrix(data, E=w.DIMENSION, Tp=0, cores=2, mpMethod="fork"), 1


if __name__ == "__main__":
    w.run_benchmark(curve=make_curve_workload, whole=make_whole_workload, pairs=make_pairs_workload)

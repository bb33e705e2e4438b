"""Time this package and each peer in sequence on the same cores, and print the ratios.

Usage: python benchmarks/compare.py [WORK[:SIZE] ...]

Each peer is installed by name in a virtual environment of its own. A peer with several ordinary
settings is timed with each, and the fastest counts.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from _pursuit.threads import get_core_count
from pursuit_lab.reporting.tables import Table

DIRECTORY = Path(__file__).resolve().parent
CCM_TIMEOUT = 60  # seconds, for a CCM peer's run of one row


class Peer(NamedTuple):
    name: str
    environment: str
    script: str
    variants: tuple[str, ...] = ("",)  # passed to the script
    thread_counts: tuple[int, ...] = (get_core_count(),)


MPE2 = [Peer("MPE2", "peer-mpe2", "mpe2_env")]
SUPERSUIT = [Peer("MPE2 through SuperSuit", "peer-mpe2", "mpe2_env")]
JAXMARL_IPPO = [Peer("JaxMARL", "peer-jaxmarl", "jaxmarl_ippo")]
BATCHED = [
    Peer("JaxMARL", "peer-jaxmarl", "jaxmarl_env", ("loop", "scan")),
    Peer("VMAS", "peer-vmas", "vmas_env", thread_counts=(1, get_core_count())),
]
TRAINERS = [
    Peer("BenchMARL", "benchmarl", "benchmarl_maddpg", thread_counts=(1, get_core_count())),
    Peer("AgileRL", "agilerl", "agilerl_maddpg", thread_counts=(1, get_core_count())),
]
CCM_LIBRARIES = [
    Peer(name, f"peer-{name.lower()}", f"{name.lower()}_ccm")
    for name in ("kEDM", "pyEDM", "FastCCM")
]
WORKLOADS = {  # label, sizes, peers
    "scored": ("`pursuit-collab-v0`, parallel API, scoring included", [2_000], MPE2),
    "parallel": ("`pursuit-v0`, parallel API", [25], MPE2),
    "aec": ("`pursuit-v0`, AEC API", [25], MPE2),
    "vector": ("`vector_env`, {:,} worlds", [64, 1_024], BATCHED),
    "vec_env": ("`PursuitVecEnv`, {:,} worlds", [64], SUPERSUIT),
    "maddpg": ("MADDPG, end to end", [0], TRAINERS),
    "ippo": ("IPPO, end to end, {:,} worlds", [16, 128], JAXMARL_IPPO),
    "curve": ("CCM curve, {:,} points", [500, 2_000, 20_000], CCM_LIBRARIES),
    "whole": ("one cross map, {:,} points", [500, 2_000, 20_000], CCM_LIBRARIES),
    "pairs": ("all pairs of 20 series, {:,} points", [500, 2_000], CCM_LIBRARIES),
}


def run_script(command: list[object], timeout: float | None = None, **env: str) -> list[float]:
    """Return the timings that `command` prints, or an empty list after `timeout` seconds."""
    arguments, pipe = list(map(str, command)), subprocess.PIPE
    env = {**os.environ, "PYTHONPATH": str(DIRECTORY), **env}
    with subprocess.Popen(
        arguments, env=env, text=True, start_new_session=True, stdout=pipe, stderr=pipe
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return []
    if process.returncode:
        sys.exit(f"{command} failed:\n{stderr}")
    return json.loads(stdout.splitlines()[-1])["seconds"]


def time_peer(peer: Peer, workload: str, size: int, timeout: float | None) -> list[float]:
    subprocess.run([DIRECTORY.parent / "environments/create.sh", peer.environment], check=True)
    python = DIRECTORY.parent / ".venvs" / peer.environment / "bin/python"
    command = [python, DIRECTORY / "peers" / f"{peer.script}.py"]
    runs = [
        run_script([*command, workload, size, variant], timeout, OMP_NUM_THREADS=str(count))
        for variant in peer.variants
        for count in peer.thread_counts
    ]
    return min(filter(None, runs), key=median, default=[])


def format_timing(times: list[float], per_call: bool) -> str:
    if not times:
        return "too slow to time"
    if not per_call:
        return f"{1 / median(times):,.0f} steps/s"
    return f"{median(times) * 1e3:.3g} ms" if median(times) < 0.999 else f"{median(times):.1f} s"


def compare_workload(workload: str, size: int) -> list[str]:
    label, _, peers = WORKLOADS[workload]
    per_call = peers is CCM_LIBRARIES
    timeout = CCM_TIMEOUT if per_call else None
    command: list[object] = [sys.executable, DIRECTORY / "ours.py", workload, size]
    own_times = run_script(command)
    peer_times = {peer.name: time_peer(peer, workload, size, timeout) for peer in peers}
    own_times += run_script(command)  # before and after the peers, since machine speed drifts
    texts = {name: f"{name} {format_timing(times, per_call)}" for name, times in peer_times.items()}
    fastest = min(filter(peer_times.get, peer_times), key=lambda name: median(peer_times[name]))
    times = peer_times[fastest]
    low, high = min(times) / max(own_times), max(times) / min(own_times)
    ratio = f"**{median(times) / median(own_times):.1f}** ({low:.1f} to {high:.1f})"
    cells = [label.format(size), format_timing(own_times, per_call), texts.pop(fastest), ratio]
    cells.append("; ".join(texts.values()))
    print(*cells, sep=" | ", file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORK[:SIZE]", help=", ".join(WORKLOADS))
    rows = []
    for argument in parser.parse_args().workloads or WORKLOADS:
        workload, _, size = argument.partition(":")
        sizes = [int(size)] if size else WORKLOADS[workload][1]
        rows += [compare_workload(workload, size) for size in sizes]
    header = ["work", "ours", "fastest peer", "ratio (spread)", "other peers"]
    print(Table(f"On {get_core_count()} cores", header, rows))


if __name__ == "__main__":
    main()

"""Run `sweep STUDY OUT` on a new two-node Ray cluster, and kill each job's worker mid-training.

With a third argument, `client`, the sweep connects through a `ray://` address.
Run it through `loopback_only.sh`: Ray looks for a route to the outside when it starts.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

CLIENT_PORT = 10001


def kill_worker(processes, job_directory):
    """Kill the worker that holds the lock of `job_directory`, and return its node's process ID."""
    (worker,) = (
        process
        for process in processes
        if any(Path(file.path).parent == job_directory for file in process.open_files())
    )
    node_pid = worker.ppid()
    worker.kill()
    assert not (job_directory / "weights.safetensors").exists()
    print(f"killed the worker of {job_directory.name}")
    return node_pid


def main(study, out, connection="direct"):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (at the default, 15, other tests starve workers)
    import ray  # noqa: F401, I001 (it brings its own psutil)
    import psutil
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 10**8, "include_dashboard": False}
    client = {"ray_client_server_port": CLIENT_PORT} if connection == "client" else {}
    cluster = Cluster(initialize_head=True, head_node_args=node | client)
    try:
        cluster.add_node(**node)
        cluster.wait_for_nodes()
        address = f"ray://127.0.0.1:{CLIENT_PORT}" if client else cluster.address
        options = ["--out", out, "--ray", address, "--checkpoint-seconds", "0"]
        sweep = subprocess.Popen([sys.executable, "-m", "pursuit_lab", "sweep", study, *options])
        node_pids = {}  # by job directory
        while sweep.poll() is None:
            checkpoints = Path(out).resolve().glob("*/checkpoint.safetensors")
            for directory in {path.parent for path in checkpoints} - node_pids.keys():
                children = psutil.Process().children(recursive=True)
                workers = [child for child in children if "_run_on_worker" in child.name()]
                node_pids[directory] = kill_worker(workers, directory)
            time.sleep(0.02)
        assert len(set(node_pids.values())) == 2  # Both nodes ran a job.
        return sweep.returncode
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

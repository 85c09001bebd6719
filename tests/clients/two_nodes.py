"""Run one of the Ray examples on a local cluster of two nodes, and print what happened as JSON."""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet
import ray
import requests
from ray import serve
from ray.cluster_utils import Cluster

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/ray"


def actors(name):
    return [a for a in ray._private.state.actors().values() if name in a["ActorClassName"]]


def node_count(actors):
    return len({actor["Address"]["NodeID"] for actor in actors})


def wait_for(job, condition):
    deadline = time.monotonic() + 600
    while not (result := condition()):
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return result


def rows_in(folder):
    rows = []
    for file in Path(folder).glob("*.parquet"):
        try:
            rows += pyarrow.parquet.read_table(file).to_pylist()
        except pyarrow.ArrowInvalid:  # It is still being written.
            continue
    return rows


def batch(det, rec, documents, output):
    models = ["--det", det, "--rec", rec]
    job = subprocess.Popen([sys.executable, EXAMPLES / "batch.py", documents, output, *models])
    try:
        wait_for(job, lambda: [a["State"] for a in actors("Reader")] == ["ALIVE"] * 2)
        workers = actors("Reader")
        rows_before = len(wait_for(job, lambda: rows_in(output)))
        os.kill(workers[0]["Pid"], signal.SIGKILL)
        assert job.wait(600) == 0
    finally:
        job.kill()
    table = pyarrow.parquet.read_table(output)
    return {
        "nodes": node_count(workers),
        "restarts": sum(int(actor["NumRestarts"]) for actor in actors("Reader")),
        "rows_before_the_kill": rows_before,
        "rows": table.to_pylist(),
    }


def service(det, rec, *files):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port, "location": "HeadOnly"})
    serve.run(runpy.run_path(str(EXAMPLES / "service.py"))["application"]({"det": det, "rec": rec}))

    def ask(file):
        answer = requests.post(f"http://127.0.0.1:{port}", Path(file).read_bytes(), timeout=600)
        return answer.status_code, answer.json()

    with ThreadPoolExecutor(32) as pool:
        report = {"answers": list(pool.map(ask, files)), "nodes": node_count(actors("Reader"))}
    serve.shutdown()
    return report


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ["RAY_TMPDIR"] = scratch
        cluster = Cluster()
        try:
            node = {"num_cpus": 2, "num_gpus": 0, "node_ip_address": "127.0.0.1"}
            cluster.add_node(**node, include_dashboard=False)
            cluster.add_node(**node)
            os.environ["RAY_ADDRESS"] = cluster.address
            ray.init(log_to_driver=False)
            print(json.dumps({"batch": batch, "service": service}[sys.argv[1]](*sys.argv[2:])))
        finally:
            ray.shutdown()
            cluster.shutdown()

"""A head and two one-CPU nodes on loopback, in a process of their own, driven by lines on standard input."""

import os
import sys
import time
from pathlib import Path

from ray._raylet import GcsClient
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import DrainNodeReason

# Without these, a head asks cloud metadata addresses where it is, and reports that it will not report.
assert (Path.home() / "ray_bootstrap_config.yaml").exists()
assert os.environ["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"

SMALL = {"object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **SMALL})
nodes = [cluster.add_node(num_cpus=1, **SMALL) for _ in range(2)]
print(cluster.address, flush=True)
for line in sys.stdin:
    if line == "warn\n":
        reason, deadline = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION, int(1000 * (time.time() + 600))
        GcsClient(address=cluster.address).drain_node(nodes[-1].node_id, reason, "spot", deadline)
    elif line == "remove\n":
        cluster.remove_node(nodes.pop(), allow_graceful=False)
    else:
        nodes.append(cluster.add_node(num_cpus=1, **SMALL))
    print("done", flush=True)
cluster.shutdown()

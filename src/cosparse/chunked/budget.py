"""What a block may take on a cluster."""

from typing import Any


def cluster_memory(client: Any) -> int | None:
    """Half of the least memory that a worker has for each of its threads; None if no worker says."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    shares = [each["memory_limit"] // each["nthreads"] // 2 for each in workers if each["memory_limit"]]
    return min(shares, default=None)

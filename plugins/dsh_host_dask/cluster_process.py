"""A script: runs a cluster on loopback, prints its address, and stops it when standard input closes.

That also happens if the host is killed. Arguments: workers, threads for each, then the host's `sys.path`.
"""

import logging
import os
import sys
lazy from tempfile import TemporaryDirectory

lazy import dask
lazy from distributed import LocalCluster

_CONFIG: dict[str, object] = {
    # Dask always opens its HTTP ports. With no routes, they serve nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A body may hold the GIL for long, or start processes of its own, as it may in the host.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.daemon": False,
    # A call waits for the first free worker, not behind a slow call.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.worker.profile.enabled": False,
}


def main(workers: str, threads: str, *path: str) -> None:
    sys.path[:] = path
    to_host = os.dup(1)
    os.dup2(2, 1)  # what a body prints
    with (
        TemporaryDirectory(prefix="dsh-host-dask-") as scratch,
        dask.config.set(_CONFIG, temporary_directory=scratch),
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=int(workers),
            threads_per_worker=int(threads),
            host="127.0.0.1",
            protocol="tcp://",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
            preload=["dsh_host_dask.worker"],
        ) as cluster,
    ):
        os.write(to_host, f"{cluster.scheduler_address}\n".encode())
        sys.stdin.buffer.read()


if __name__ == "__main__":
    main(*sys.argv[1:])

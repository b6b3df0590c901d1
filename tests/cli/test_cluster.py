"""A real scheduler and two worker processes, all on the loopback address."""

import json
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster

import cosparse

NOISY = np.random.default_rng(0).normal(np.kron(np.eye(8), np.ones((100, 100))), 0.3).astype(np.float32)
OPTIONS = "--quality fast --sigma 0.3 --memory 10MB --json"


@pytest.fixture(scope="module")
def cluster():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        yield cluster


def test_nothing_listens_beyond_the_loopback_address(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def wait_for_blocks(process, count):
    deadline = time.monotonic() + 120
    while len(marks := list(Path().glob("b.zarr.unfinished/done-0/*"))) < count:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    return len(marks)


def test_a_killed_client_and_a_killed_worker_change_nothing(cluster, cli, spawn):
    zarr.save_array("a.zarr", NOISY)
    assert cli(f"denoise a.zarr -o calm.zarr {OPTIONS}").status == 0
    line = f"denoise a.zarr -o b.zarr {OPTIONS} --scheduler {cluster.scheduler_address}"

    first = spawn(line)
    finished = wait_for_blocks(first, 3)
    first.kill()
    first.wait()
    assert not Path("b.zarr").exists()

    second = spawn(line)
    wait_for_blocks(second, finished + 3)
    psutil.Process(cluster.workers[0].pid).kill()
    out, err = second.communicate()
    assert second.returncode == 0, err
    (image,) = json.loads(out)["files"][0]["images"]
    assert finished - 2 <= image["resumed"] < image["blocks"] - 3
    assert np.array_equal(zarr.load("b.zarr"), zarr.load("calm.zarr"))


def test_dask_arrays_are_denoised_and_learned_from_on_the_workers(cluster):
    def work():
        data = da.from_array(NOISY[:300, :300], 70).persist()
        lazy = cosparse.denoise(data, quality="fast", memory="2MB")
        samples = da.from_array(NOISY[:200].reshape(-1, 8), (7000, 8))
        return lazy.compute(), cosparse.TransformKSVD(max_iter=2).fit(samples).components_

    expected = work()
    with Client(cluster):
        assert all(map(np.array_equal, work(), expected))


def test_workers_read_their_own_regions_or_use_what_is_persisted(cluster):
    options = {"sigma": 0.3, "quality": "fast", "memory": "2MB"}
    expected = cosparse.denoise(NOISY, **options)
    with Client(cluster):
        data = da.from_array(NOISY, 200)
        for array in data, (data + 0).persist():
            assert np.array_equal(cosparse.denoise(array, **options).compute(), expected)

import dask.array as da
import pytest

import cosparse
from cosparse import memory


@pytest.mark.parametrize("cap", [{"MEM_PER_NODE": "40"}, {"MEM_PER_CPU": "10", "CPUS_ON_NODE": "4"}, {}])
def test_a_dask_task_stays_under_the_cap_of_slurm_or_a_container(monkeypatch, tmp_path, cap):
    for name, value in cap.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    (tmp_path / "memory.max").write_text("max" if cap else str(40 << 20))
    monkeypatch.setattr(memory, "_group_limits", lambda: [tmp_path / "memory.max"])
    assert memory.total_memory() == 40 << 20
    lazy = cosparse.denoise(da.ones((100, 100, 100), dtype="f4"), 1, batch_axes=0)
    assert 44 * lazy.blocks[0].size <= 20 << 20

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cosparse.arrays.layout import Layout
from cosparse.pipeline.blocks import BlockGrid


@given(st.lists(st.integers(2, 90), min_size=1, max_size=3), st.integers(1, 12), st.integers(50, 200_000))
def test_cores_cover_the_array_once_and_never_share_a_stored_chunk(shape, reach, most):
    grid = BlockGrid.of_parts(Layout.of(tuple(shape), None), most, [reach] * len(shape))
    covered, read = np.zeros(shape, int), 0
    for block in map(grid.block, range(grid.count)):
        covered[block.core] += 1
        read += covered[block.region].size
        assert covered[block.region][block.inside].shape == covered[block.core].shape
        for core, region, length, tile in zip(*block, shape, grid.tile, strict=True):
            assert core.start % tile == 0
            assert (region.start, region.stop) == (max(0, core.start - reach), min(length, core.stop + reach))
    assert (covered == 1).all()
    assert np.isclose(grid.overlap_share, 1 - covered.size / read)
    assert grid.block_size <= max(most, (4 * reach) ** len(shape))


def test_a_terabyte_is_planned_within_its_budget():
    grid = BlockGrid.of_parts(Layout.of((5000, 10_000, 10_000)), 2**25, (9, 9, 17))
    assert 0.9 * 2**25 < grid.block_size <= 2**25 and grid.overlap_share < 0.22
    assert all(step % tile == 0 and tile <= 128 for step, tile in zip(grid.steps, grid.tile, strict=True))


def test_small_items_share_a_block():
    assert BlockGrid.of_items(Layout.of((7, 10, 20, 20), None, (0, 1)), 9000).steps == (2, 10, 20, 20)

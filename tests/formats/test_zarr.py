import json

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose

pytestmark = pytest.mark.filterwarnings("ignore:Object at b.npy")

ENCODINGS = {
    "a float's mark": {"dtype": "float32", "_FillValue": -9999.0},
    "a mark that float32 rounds": {"dtype": "float32", "_FillValue": 1e20},
    "missing_value": {"dtype": "float64", "missing_value": -9999.0, "_FillValue": None},
    "packed": {"dtype": "int16", "_FillValue": -999, "scale_factor": 0.5, "add_offset": 273.0},
}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("encoding", ENCODINGS.values(), ids=ENCODINGS)
def test_xarrays_coding_stays_true(tmp_path, rewrite, values, version, encoding):
    field = np.where(np.eye(8, 9), np.nan, values((8, 9)))
    dataset = xr.Dataset({"v": (("y", "x"), field)})
    dataset.to_zarr(tmp_path / "a.zarr", zarr_format=version, encoding={"v": encoding}, consolidated=False)
    assert_allclose(np.load(rewrite(tmp_path / "a.zarr/v", name="b.npy")), field + 1)
    zarr.create_group(tmp_path / "a.zarr/out", zarr_format=version)
    for dtype in None, "float64":
        copy = rewrite(tmp_path / "a.zarr/v", dtype=dtype)
        assert_allclose(xr.open_zarr(copy.parent, consolidated=False)["v"], field + 1)


@pytest.mark.parametrize(("stored", "stated"), [("/", None), (".", "/")])
def test_chunks_under_other_names_are_not_read_as_zeros(tmp_path, header, values, stored, stated):
    naming = {"name": "v2", "separator": stored}
    zarr.create_array(
        path := tmp_path / "a.zarr", data=values((8, 9)), zarr_format=2, chunk_key_encoding=naming
    )
    metadata = json.loads((path / ".zarray").read_text())
    del metadata["dimension_separator"]
    (path / ".zarray").write_text(json.dumps(metadata | ({"dimension_separator": stated} if stated else {})))
    with pytest.raises(ValueError, match=f'set "dimension_separator": "{stored}"'):
        header(path)


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_without_chunks_is_not_data(tmp_path, header, version):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**4,) * 3, dtype="u2", zarr_format=version)
    assert header(tmp_path / "a.zarr").copied == "an array that holds no chunks"

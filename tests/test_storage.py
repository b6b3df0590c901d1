import json
import sys
import types
from dataclasses import dataclass

import numpy as np
import pytest

from cosparse import TransformKSVD, storage


@dataclass(frozen=True)
class Box:
    content: object = None
    progress: object = None


@pytest.fixture(autouse=True)
def _known_classes(monkeypatch):
    monkeypatch.setitem(sys.modules, "boxes", types.SimpleNamespace(Box=Box, __spec__=None))
    monkeypatch.setitem(storage.CLASSES, "Box", "boxes:Box")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def rewrite(path, change):
    with np.load(path) as arrays:
        contents = dict(arrays)
    manifest = json.loads(contents["manifest"].item())
    change(manifest)
    np.savez(path, **{**contents, "manifest": json.dumps(manifest)})


def test_values_keep_their_types(path):
    content = [None, True, 2**70, 0.1, np.inf, "σ", (1, (2,)), {"array": "x"}, np.float32(3), Box(np.eye(2))]
    content.append(np.array(["a", "b"], dtype=object))
    storage.save(Box(content, progress=print), path)
    assert repr(storage.load(path)) == repr(Box(content))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_random_generators_continue(path, make):
    generator = make(3)
    generator.normal(size=3)
    storage.save(Box(generator), path)
    assert storage.load(path).content.normal() == generator.normal()


def test_an_estimator_keeps_what_it_learned_and_numpy_reads_it(path):
    samples = np.random.default_rng(0).normal(size=(20, 4))
    fitted = TransformKSVD(max_iter=2).fit(samples)
    storage.save(fitted, path)
    np.testing.assert_array_equal(storage.load(path).transform(samples), fitted.transform(samples))
    with np.load(path) as arrays:
        np.testing.assert_array_equal(arrays["model.components_"], fitted.components_)


def test_an_existing_file_is_replaced_only_on_request(path):
    storage.save(Box(1), path)
    with pytest.raises(FileExistsError):
        storage.save(Box(2), path)
    assert storage.load(path) == Box(1)
    storage.save(Box(3), path, overwrite=True)
    assert storage.load(path) == Box(3)


def test_an_unknown_object_is_refused_by_its_place(path):
    with pytest.raises(TypeError, match=r"model\.content\.1 cannot be stored"):
        storage.save(Box([1, object()]), path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(version=3), "format version 3.*upgrade"),
        (lambda manifest: manifest["model"].update({"class": "builtins:dict"}), "does not know"),
        (lambda manifest: manifest["model"]["attributes"].update(fit=1), "not a learned attribute"),
        (lambda manifest: manifest["model"]["arguments"].update(content={"array": "gone"}), "damaged"),
        (lambda manifest: manifest.pop("format"), "not a cosparse model"),
    ],
)
def test_a_wrong_manifest_is_explained(path, change, message):
    storage.save(Box(1), path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        storage.load(path)


def test_damage_never_gives_other_values(path):
    values = np.arange(40.0)
    storage.save(Box(values), path)
    whole = path.read_bytes()
    refused = 0
    for at in range(0, len(whole), 13):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(storage.load(path).content, values)
            except ValueError as error:
                assert str(path) in str(error)
                refused += 1
    assert refused > len(whole) / 13

import os

import pytest

from cosparse.atomic import atomic_path


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_keeps_the_old_file_and_leaves_nothing_else(tmp_path, failure):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(type(failure)), atomic_path(path, overwrite=True) as draft:
        draft.write_text("half")
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def refuse_links(*_):
    raise PermissionError


@pytest.mark.parametrize("link", [os.link, refuse_links])
def test_a_file_that_appears_meanwhile_is_kept(tmp_path, monkeypatch, link):
    monkeypatch.setattr(os, "link", link)
    with pytest.raises(FileExistsError), atomic_path(tmp_path / "a", overwrite=False) as draft:
        draft.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    with atomic_path(tmp_path / "b", overwrite=False) as draft:
        draft.write_text("ours")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "theirs", "b": "ours"}


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "a"
    path.touch(0o600)
    with atomic_path(path, overwrite=True) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)

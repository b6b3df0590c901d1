import contextlib
import subprocess
import sys
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pytest

from cosparse.cli.app import run


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run a command line, given as one string or as words, in this process."""

    def cli(*words):
        status = run(words[0].split() if len(words) == 1 else list(words))
        out, err = capsys.readouterr()
        return SimpleNamespace(
            status=status, out=out, err=[x for x in err.splitlines() if "compiling" not in x]
        )

    return cli


@pytest.fixture
def spawn():
    """Start the command line as a process, after the statements of `prelude`."""
    with contextlib.ExitStack() as stack:

        def spawn(line, prelude="", **options):
            script = f"{prelude}\nfrom cosparse.cli import main\nraise SystemExit(main())"
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", script, *line.split()], **options)
            )
            stack.callback(process.kill)
            return process

        yield spawn


@pytest.fixture
def truth():
    return np.kron(np.random.default_rng(0).uniform(50, 200, (6, 6)), np.ones((8, 8)))


@pytest.fixture
def noisy(truth):
    return (truth + np.random.default_rng(1).normal(0, 15, truth.shape)).round().clip(0, 255).astype(np.uint8)


@pytest.fixture
def pictures(tmp_path, noisy):
    """Write noisy PNG files under the given names."""

    def pictures(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(imagecodecs.png_encode(noisy))

    return pictures

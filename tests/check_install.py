"""Install into an empty environment outside the checkout, and denoise a file there.

With no argument it installs a wheel built from this checkout. Otherwise the argument is what pip installs,
such as git+file:///path/to/checkout.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import PIL.Image


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(list(map(str, command)), cwd=cwd, env=environment, check=True)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    venv.create(folder / "environment", with_pip=True)
    programs = folder / "environment" / ("Scripts" if os.name == "nt" else "bin")
    if not (wanted := sys.argv[1:]):
        run(
            programs / "pip", "wheel", "--quiet", "--no-deps", Path(__file__).resolve().parents[1], cwd=folder
        )
        wanted = list(folder.glob("*.whl"))
    run(programs / "pip", "install", "--quiet", *wanted, cwd=folder)

    clean = np.kron(np.random.default_rng(0).uniform(60, 190, (8, 8)), np.ones((16, 16)))
    noisy = clean + np.random.default_rng(1).normal(0, 15, clean.shape)
    PIL.Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(folder / "noisy.png")
    run(programs / "cosparse", "denoise", "noisy.png", "-o", "clean.png", cwd=folder)
    with PIL.Image.open(folder / "clean.png") as result:
        error = np.std(np.asarray(result) - clean)
    print(f"The installed command took the noise from 15 to {error:.1f}")
    sys.exit(int(error > 5))

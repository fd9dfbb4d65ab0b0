"""PYNQ's releases from PyPI, each under the Python that its board images have."""

import os
import shutil
import subprocess

from filelock import FileLock

from cotune_hw.cache import tools_dir
from tests.conda import conda_programs

_VERSION_3 = ("pynqmetadata==0.1.9", "pynqutils==0.1.3", "nest_asyncio", "pydantic<2")
# What `import pynq` needs. The rest of its requirements serve notebooks and remote boards.
RELEASES = {
    "2.7.0": ("3.8", ("ipython",)),
    "3.0.1": ("3.10", _VERSION_3),
    "3.1.2": ("3.10", _VERSION_3),
}


def pynq_python(version):
    """The interpreter of an environment that has it. It is installed once."""
    python, packages = RELEASES[version]
    base = conda_programs(f"plain-python-{python}", f"python={python}") / "python"
    prefix = tools_dir() / f"pynq-{version}"
    install = [prefix / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
    # With BOARD set, its setup.py would download that board's overlays.
    environment = {k: v for k, v in os.environ.items() if k not in ("BOARD", "PYTHONPATH")}
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            for command in (
                [base, "-m", "venv", "--clear", prefix],
                [*install, "numpy<2", "cffi", "setuptools<70", "wheel", *packages],
                [*install, "--no-deps", "--no-build-isolation", f"pynq=={version}"],
            ):
                subprocess.run(command, env=environment, check=True)
            # It also installs a package named `tests`, which would hide ours.
            shutil.rmtree(prefix / f"lib/python{python}/site-packages/tests")
            (prefix / "installed").touch()
    return prefix / "bin/python"

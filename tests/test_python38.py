"""tests/host under the oldest Python that the agent supports, with no NumPy."""

import asyncio
import os
import subprocess

import pytest
from filelock import FileLock

from cotune_hw.cache import tools_dir
from tests.conftest import ROOT


async def install(prefix, scratch):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        ["python=3.8", "pytest", "pyserial"],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)


@pytest.mark.slow
def test_the_host_package_passes_its_tests_under_python_38(tmp_path):
    prefix = tools_dir() / "python-3.8"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            asyncio.run(install(prefix, tmp_path))
            (prefix / "installed").touch()
    result = subprocess.run(
        [prefix / "bin" / "python", "-m", "pytest", "-p", "no:cacheprovider", "tests/host"],
        cwd=ROOT,
        env={"PATH": os.defpath, "PYTHONPATH": "host:sims", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Python 3.8." in result.stdout

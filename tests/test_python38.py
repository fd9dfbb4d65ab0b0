"""tests/host under the oldest Python that the agent supports, with no NumPy."""

import os
import subprocess

import pytest

from tests.conda import conda_programs
from tests.conftest import ROOT


@pytest.mark.slow
def test_the_host_package_passes_its_tests_under_python_38():
    python = conda_programs("python-3.8", "python=3.8", "pytest", "pyserial") / "python"
    result = subprocess.run(
        [python, "-m", "pytest", "-p", "no:cacheprovider", "tests/host"],
        cwd=ROOT,
        env={"PATH": os.defpath, "PYTHONPATH": "host:sims", "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Python 3.8." in result.stdout

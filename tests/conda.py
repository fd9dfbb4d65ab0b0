"""Programs from conda-forge that only the tests need."""

import asyncio
import tempfile
from pathlib import Path

from filelock import FileLock

from cotune_hw.cache import tools_dir


def conda_programs(name, *packages):
    """The folder of their executables. They are installed once."""
    prefix = tools_dir() / name
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"), tempfile.TemporaryDirectory() as scratch:
        if not (prefix / "installed").exists():
            asyncio.run(_install(packages, prefix, Path(scratch)))
            (prefix / "installed").touch()
    return prefix / "bin"


async def _install(packages, prefix, scratch):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        list(packages),
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)

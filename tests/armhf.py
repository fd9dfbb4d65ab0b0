"""Debian's Python for 32-bit ARM, unpacked into a folder, to run under qemu-user."""

import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from cotune_hw.cache import tools_dir

_PACKAGES = ("python3-minimal", "libpython3-stdlib", "python3-serial", "libgcc-s1")


def armhf_python():
    """The command that starts it on a Cortex-A9. It is fetched once."""
    root = tools_dir() / "armhf"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{root}.lock"), tempfile.TemporaryDirectory() as scratch:
        if not (root / "installed").exists():
            for package in _download(Path(scratch)):
                subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
            (root / "installed").touch()
    return ["qemu-arm", "-cpu", "cortex-a9", "-L", root, root / "usr/bin/python3"]


def _download(folder):
    """From this machine's sources. apt keeps its state in `folder`, so the machine's is safe."""
    for name in ("lists/partial", "archives/partial"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    settings = {
        "APT::Architecture": "armhf",
        "APT::Architectures": "armhf",
        "APT::Install-Recommends": "false",
        "Acquire::Languages": "none",
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder,
    }
    apt = ["apt-get", "--quiet", "--yes", *(f"-o{name}={it}" for name, it in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", *_PACKAGES], check=True)
    return sorted((folder / "archives").glob("*.deb"))

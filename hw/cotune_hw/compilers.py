"""Where this machine's compilers are."""

import shutil
from importlib import resources
from pathlib import Path


def zig_path() -> Path:
    """The executable inside the `ziglang` package, which is a clang for every target."""
    return Path(str(resources.files("ziglang"))) / "zig"


def cxx_command() -> tuple[str, ...]:
    """The system's C++ compiler, else zig's. Each takes GCC's options."""
    for name in ("c++", "g++", "clang++"):
        if path := shutil.which(name):
            return (path,)
    return str(zig_path()), "c++"

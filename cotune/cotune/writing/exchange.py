"""Exchanges two folders in one step, which `os` has no call for."""

import ctypes
import os
from pathlib import Path

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # Linux's AT_FDCWD; its RENAME_EXCHANGE, macOS's RENAME_SWAP


def exchange(first: Path, second: Path) -> bool:
    """Whether it could: not every file system can, and none can move a mount point."""
    library, names = ctypes.CDLL(None), (os.fsencode(first), os.fsencode(second))
    if call := getattr(library, "renameat2", None):
        return not call(_CURRENT_FOLDER, names[0], _CURRENT_FOLDER, names[1], _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(*names, _EXCHANGE)

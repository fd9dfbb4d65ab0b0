"""Moves the board's own files under a folder, for all Python code in this process.

PYNQ names them by absolute paths. `enter` must come before pathlib is imported, which keeps its
own references to the functions replaced here.
"""

import builtins
import functools
import io
import os
import socket
import sys

_BOARD = ("/dev/mem", "/dev/dri", "/sys/", "/proc/device-tree", "/lib/firmware", "/tmp/pynq.")
_STATE = "/pl_server/global_pl_state"  # what PYNQ 3 remembers, which it keeps in its own package


def enter(root):
    def moved(path):
        name = os.fspath(path) if isinstance(path, (str, os.PathLike)) else None
        if name and (name.startswith(_BOARD) or _STATE in name) and not name.startswith(root):
            return root + (name[name.index(_STATE) :] if _STATE in name else name)
        return path

    def call(function, path=".", *arguments, **options):
        return function(moved(path), *arguments, **options)

    def guard(event, arguments):
        if event == "open" and moved(arguments[0]) is not arguments[0]:
            raise SystemExit(f"{arguments[0]} is this machine's own")

    def on_socket(method):
        return lambda self, address: method(self, moved(address))

    assert "pathlib" not in sys.modules
    sys.addaudithook(guard)
    builtins.open = io.open = functools.partial(call, io.open)
    for name in ("open", "stat", "lstat", "listdir", "scandir", "remove", "unlink"):
        setattr(os, name, functools.partial(call, getattr(os, name)))
    for name in ("bind", "connect"):
        setattr(socket.socket, name, on_socket(getattr(socket.socket, name)))
    os.geteuid = lambda: 0  # whoever may open this /dev/mem

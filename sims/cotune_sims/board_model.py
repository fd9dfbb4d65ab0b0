"""What the models of boards share: building a top level inside a bench, and calling it."""

import ctypes
import weakref
from collections.abc import Mapping
from ctypes import c_void_p
from typing import Any, Self

from cotune_sims.verilate import Recipe, build_binary, with_ddr

BENCH_MODULE = "cotune_bench"

Functions = Mapping[str, tuple[Any, list[Any]]]  # each one's result and arguments, by name


class BoardModel:
    """One instance of `BENCH_MODULE`, driven by the `cotune_` functions of a file in cpp/.

    All but `create` take the instance first, which `functions` leaves out.
    """

    def __init__(self, verilog: str, harness: str, functions: Functions, *arguments: float) -> None:
        recipe = Recipe(
            binary_name="model.so",
            sources=with_ddr(harness),
            optimisation=["-O1"],
            verilator_flags=["--output-split-cfuncs", "300"],
            link_flags=["-shared"],
        )
        path = build_binary(verilog, BENCH_MODULE, recipe, "the board's top level")
        self._library = ctypes.CDLL(str(path))
        for name, (result, types) in {**functions, "destroy": (None, [])}.items():
            function = getattr(self._library, f"cotune_{name}")
            function.restype = result
            function.argtypes = types if name == "create" else [c_void_p, *types]
        self._handle = self._library.cotune_create(*arguments)
        self.close = weakref.finalize(self, self._library.cotune_destroy, self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, name: str, *arguments: object) -> Any:
        if not self.close.alive:
            raise ValueError("the simulated board is closed")
        return getattr(self._library, f"cotune_{name}")(self._handle, *arguments)

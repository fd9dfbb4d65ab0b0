"""The network as one C function, for a Zynq's ARM cores with no operating system."""

from cotune.boards.rendering import render
from cotune_host.manifest import Manifest, Port
from cotune_hw.bus import PAGE_BYTES
from cotune_hw.numbers import DType
from cotune_sw.c_text import comment_text


def bare_metal_sources(manifest: Manifest) -> dict[str, str]:
    """The function and its header, by file name."""
    values = {
        "manifest": manifest,
        "firmware": manifest.firmware,
        "registers": manifest.registers,
        "inputs": _named("input", manifest.inputs),
        "outputs": _named("output", manifest.outputs),
        "page_bytes": PAGE_BYTES,
        "buffer_bytes": -(-manifest.firmware.memory_bytes // PAGE_BYTES) * PAGE_BYTES,
    }
    names = ("cotune_infer.h", "cotune_infer.c")
    return render(names, values, comment=comment_text, c_type=lambda it: DType(it).c_type, hex=hex)


def _named(kind: str, ports: tuple[Port, ...]) -> list[tuple[str, Port]]:
    return [(f"{kind}{index}", port) for index, port in enumerate(ports)]

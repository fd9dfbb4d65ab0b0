"""The network as one C function, for a Zynq's ARM cores with no operating system."""

import re
from importlib import resources

import jinja2

from cotune_host.manifest import Manifest, Port
from cotune_hw.bus import PAGE_BYTES

_C_TYPES = {"int8": "int8_t", "uint8": "uint8_t", "float32": "float"}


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
    folder = resources.files("cotune.building") / "templates"
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    environment.filters |= {"comment": _comment, "c_type": _C_TYPES.__getitem__, "hex": hex}
    return {
        name: environment.from_string((folder / f"{name}.j2").read_text("utf-8")).render(values)
        for name in ("cotune_infer.h", "cotune_infer.c")
    }


def _named(kind: str, ports: tuple[Port, ...]) -> list[tuple[str, Port]]:
    return [(f"{kind}{index}", port) for index, port in enumerate(ports)]


def _comment(text: str) -> str:
    """The user's text, less anything that could end a comment or continue a line."""
    return re.sub(r"[^\w.:-]", "_", text, flags=re.ASCII)

"""What tells one installation's figures from another's."""

import functools
import importlib.metadata

from cotune_hw.cache import source_digest
from cotune_sw.fingerprint import fingerprint

_PACKAGES = ("cotune", "cotune_bitstreams", "cotune_hw", "cotune_sims", "cotune_sw")
_TOOLS = ("amaranth", "ziglang")


@functools.cache
def tool_versions() -> list[str]:
    """Of the installed packages that decide a cycle count."""
    return list(map(importlib.metadata.version, _TOOLS))


@functools.cache
def installation_digest() -> str:
    """Equal for two installations that give the same figures."""
    return fingerprint(list(map(source_digest, _PACKAGES)), tool_versions())[:16]

"""The folders that simulation writes to."""

from cotune_hw.cache import cache_dir, tools_dir

__all__ = ["cache_dir", "tools_dir"]

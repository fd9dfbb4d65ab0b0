"""The folder of a build, and the bitstreams that belong to it. None is ever lost."""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from cotune.boards import TOOLCHAINS
from cotune.boards.toolchain import Routed, Toolchain
from cotune.building.reuse import intact_files, read_products, routed_in
from cotune.errors import CotuneError
from cotune.writing.files import naming
from cotune.writing.folders import OutputFolder
from cotune.writing.update import file_hash
from cotune_bitstreams.shell.registers import register_map
from cotune_bitstreams.shell.rtl import Rtl
from cotune_host.errors import BuildError
from cotune_host.manifest import (
    BITSTREAM_NAME,
    MANIFEST_NAME,
    Manifest,
    read_manifest,
    write_manifest,
)
from cotune_hw.cache import cache_dir, cached_folder, digest, finished_entries

_log = logging.getLogger(__name__)


class Destination(OutputFolder):
    """A bitstream that leaves the folder, or has not reached it yet, waits in the cache."""

    kind, index_name = "build", MANIFEST_NAME

    def read_hashes(self) -> Mapping[str, str] | None:
        with contextlib.suppress(BuildError):
            return read_manifest(self.path).files
        return None

    def loose_names(self) -> set[str]:
        """Also what the vendor's script wrote, if it was run by hand."""
        is_ours = intact_files(self.path, [BITSTREAM_NAME], self.read_hashes() or {})
        products = (name for toolchain in TOOLCHAINS.values() for name in toolchain.products)
        return {MANIFEST_NAME, *(() if is_ours else products)}

    def workspace(self, rtl: Rtl) -> Path:
        """Where a toolchain works. It stays until the build is published."""
        return cache_dir() / "routing" / self._key(register_map(rtl.design)["values"])

    def kept(self, rtl: Rtl, toolchain: Toolchain, *, in_cache: bool) -> Routed | None:
        """A bitstream of this RTL that was made for this folder."""
        workspace = self.workspace(rtl)
        shelved = finished_entries(cache_dir() / "bitstreams") if in_cache else []
        for folder in (self.path, *(it for it in shelved if it.name.startswith(workspace.name))):
            with contextlib.suppress(BuildError):
                if routed := routed_in(folder, rtl, toolchain):
                    return routed
        with contextlib.suppress(OSError, ValueError):
            if in_cache:
                return replace(read_products(workspace, toolchain), folder=workspace)
        return None

    def publish(
        self, files: Mapping[str, bytes], manifest: Manifest
    ) -> tuple[Manifest, Path | None]:
        """The manifest with its hashes, and where the folder's earlier bitstream went."""
        with self.staged(files) as staged:
            manifest = write_manifest(staged, manifest, files)
            shelved = self._shelve(manifest.files.get(BITSTREAM_NAME))
        if manifest.bitstream:
            key = self._key(manifest.registers.values)
            shutil.rmtree(cache_dir() / "routing" / key, ignore_errors=True)
        return manifest, shelved

    def _shelve(self, new_hash: str | None) -> Path | None:
        """Copies the whole earlier build, since a bitstream is of no use without the rest."""
        own = self.check_free(())
        hashes = {name: file_hash(self.path / name) for name in sorted(own)}
        if hashes.get(BITSTREAM_NAME, new_hash) == new_hash:
            return None

        def copy(folder: Path) -> None:
            for name in own:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / name, folder / name)

        design = read_manifest(self.path).registers.values if MANIFEST_NAME in own else {}
        entry = cache_dir() / "bitstreams" / f"{self._key(design)}-{digest(hashes)}"
        with naming(entry, CotuneError):
            return cached_folder(entry, copy)

    def _key(self, design: Mapping[str, int]) -> str:
        return digest(str(self.path.resolve()), sorted(design.items()))


@contextlib.contextmanager
def saying_where(routed: Routed | None) -> Iterator[None]:
    """If the block fails, tells the user where a bitstream waits for the next try."""
    if not (routed and routed.folder):
        yield
        return
    where = f"The bitstream is kept in {routed.folder}, where the same command will find it."
    try:
        yield
    except CotuneError as error:
        raise type(error)(f"{error}\n{where}") from error
    except BaseException:
        _log.warning("%s", where)
        raise

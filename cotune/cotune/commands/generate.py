"""Reads a design string, and writes its kit."""

import json
from pathlib import Path, PurePosixPath

from cotune.cotuner.candidate import NO_ACCELERATOR
from cotune.cotuner.choices import BEST
from cotune.cotuner.cores import AUTO, read_core
from cotune.errors import InputError
from cotune.failures import public_errors
from cotune.families.faults import blamed
from cotune.families.plugins import load_families
from cotune.kits.contents import FORMAT, INDEX_NAME, kit_contents
from cotune.kits.result import Kit
from cotune.options import DEFAULT_BOARD, File, Files, folded
from cotune.readers import read_board
from cotune.samples.subject import choose_subject, core_for, read_dtype, read_family
from cotune.writing.folders import OutputFolder


class _KitFolder(OutputFolder):
    kind, index_name = "kit", INDEX_NAME

    def read_hashes(self) -> dict[str, str] | None:
        try:
            index = json.loads((self.path / INDEX_NAME).read_bytes())
            hashes, is_known = dict(index["files"]), index["format"] == FORMAT
            paths = [PurePosixPath(name) for name in hashes]
        except (OSError, ValueError, LookupError, TypeError):
            return None
        is_inside = not any(path.is_absolute() or ".." in path.parts for path in paths)
        return hashes if is_known and is_inside else None


def generate(
    design: str,
    out: File,
    *,
    soc: bool = False,
    plugins: Files = (),
    dtype: str | None = None,
    board: File = DEFAULT_BOARD,
    core: str | None = None,
) -> Kit:
    """Writes one design's Verilog, driver and bench. It needs no network and no simulator.

    The options are those of `cotune generate`. Raises `InputError` for a bad file or option, and
    `CotuneError` for any other failure. After either, `out` is as it was.
    """
    families, description = load_families(plugins), read_board(board)
    number_type, is_empty = read_dtype(design, dtype), folded(design) == NO_ACCELERATOR
    if folded(design) == BEST:
        raise InputError("only a network has a best design: take one from `cotune explore`")
    if is_empty and not soc:
        raise InputError("design 'none' has no accelerator; add --soc for the core alone")
    if core is not None and (not soc or folded(core) == AUTO):
        raise InputError("--core needs --soc, and the name of one core")
    system_core = (core_for(number_type) if core is None else read_core(core)) if soc else None
    with public_errors():
        folder = _KitFolder(Path(out))
        if is_empty:
            contents = kit_contents(None, number_type, description, system_core)
        else:
            family = read_family(design, families)
            with blamed(family.name):
                subject = choose_subject(family, design, number_type, description)
                contents = kit_contents(subject, number_type, description, system_core)
        folder.write(contents.files)
    size, notes = contents.size, contents.notes
    if size and (excess := size.resources.exceeding(description.resources)):
        notes += (f"It needs more than {description.name} has of: {', '.join(excess)}.",)
    return Kit(
        folder=folder.path,
        design=contents.design,
        dtype=number_type.value,
        core=str(system_core) if system_core else None,
        fpga_family=description.fpga_family,
        resources=size.resources if size else None,
        resources_basis=size.basis if size else None,
        vectors=contents.vectors,
        files=tuple(sorted(contents.files)),
        notes=notes,
    )

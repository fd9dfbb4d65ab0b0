"""C and assembly to RISC-V executables, with the clang inside the `ziglang` package."""

import io
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from cotune_hw.cache import cached_folder, digest, tools_dir
from cotune_hw.compilers import zig_path
from cotune_hw.config import CoreConfig
from cotune_sw.firmware.subset_check import refused_instructions

FLAGS = (
    "-O2",
    "-ffreestanding",
    "-fomit-frame-pointer",
    "-fno-asynchronous-unwind-tables",
    "-fno-unwind-tables",
    "-ffunction-sections",
    "-fdata-sections",
    "-s",  # debugging data would hold this machine's paths
)
_COMPILED_SUFFIXES = (".c", ".S", ".s")


class CompileError(RuntimeError):
    """The compiler or the linker refused a program. The message holds its diagnostics."""


def compile_program(
    sources: Mapping[str, str],
    isa: str,
    *,
    linker_script: str,
    include_dirs: Iterable[str | Path] = (),
    common: Collection[str] = (),
) -> bytes:
    """A stripped ELF, with soft float, 64-bit division, `memcpy` and `memset` where it uses them.

    `sources` maps file names to text. Those ending in .c, .S or .s are compiled, and the others
    can be included. `linker_script` is text too. `common` names the sources that many programs
    have, and that include no others. They are compiled once, which halves a small program's time.
    """
    files = {name: text.encode() for name, text in {**sources, "program.ld": linker_script}.items()}
    cpu = "+".join(["generic_rv32", "m", *CoreConfig(isa).cpu_features, "zicsr", "zifencei"])
    arguments = ["-target", "riscv32-freestanding", f"-mcpu={cpu}", *FLAGS]
    units = [name for name in sources if name.endswith(_COMPILED_SUFFIXES)]
    for name in filter(units.__contains__, common):
        files[f"{name}.o"] = _object({it: files[it] for it in common}, [*arguments, name], isa)
    arguments += [f"-I{Path(path).absolute()}" for path in include_dirs]
    arguments += [f"{name}.o" if name in common else name for name in units]
    return run_zig(files, [*arguments, "-T", "program.ld"], isa)


def _object(files: Mapping[str, bytes], arguments: Sequence[str], isa: str) -> bytes:
    def fill(folder: Path) -> None:
        (folder / "unit.o").write_bytes(run_zig(files, ["-c", *arguments], isa, "unit.o"))

    entry = tools_dir() / "objects" / digest(files, arguments, metadata.version("ziglang"))
    return (cached_folder(entry, fill) / "unit.o").read_bytes()


def run_zig(
    files: Mapping[str, bytes],
    arguments: Iterable[str],
    target_name: str,
    output: str = "program.elf",
) -> bytes:
    """The file that `zig cc` makes with these arguments, in a folder that holds `files`."""
    with tempfile.TemporaryDirectory(prefix="cotune-") as scratch:
        folder = Path(scratch)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        command = [str(zig_path()), "cc", "-I.", *arguments, "-o", output]
        # zig keeps every object in its local cache, so that one goes with the scratch folder.
        # The global one holds only the runtime library of each ISA.
        caches = {
            "ZIG_LOCAL_CACHE_DIR": str(folder / "cache"),
            "ZIG_GLOBAL_CACHE_DIR": str(tools_dir() / "zig"),
        }
        result = subprocess.run(
            command, cwd=folder, env=os.environ | caches, capture_output=True, text=True
        )
        if result.returncode:
            raise CompileError(f"compiling for {target_name} failed:\n{result.stderr}")
        return (folder / output).read_bytes()


def load_segments(elf: bytes) -> list[tuple[int, bytes]]:
    """The address and the bytes of each loadable segment, with its zeroed data included."""
    from elftools.elf.elffile import ELFFile

    return [
        (segment["p_paddr"], segment.data().ljust(segment["p_memsz"], b"\0"))
        for segment in ELFFile(io.BytesIO(elf)).iter_segments("PT_LOAD")
        if segment["p_memsz"]
    ]


def check_vector_subset(elf: bytes, isa: str) -> None:
    """Raises `CompileError` if the code holds a vector instruction that this core lacks."""
    from elftools.elf.elffile import ELFFile

    text = ELFFile(io.BytesIO(elf)).get_section_by_name(".text")
    assert text is not None
    if refused := list(refused_instructions(text["sh_addr"], text.data(), isa)):
        some = ", ".join(refused[:4])
        raise CompileError(f"the firmware has vector instructions that {isa} does not run: {some}")

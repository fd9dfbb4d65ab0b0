"""The command line: each command is one Python call, printed as JSON or as a report."""

import importlib.metadata
import io
import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import cotune
from cotune.cli.options import (
    Board,
    Budget,
    Builds,
    Calibrate,
    Cluster,
    Core,
    Design,
    DesignType,
    Device,
    DType,
    InputShape,
    Jobs,
    Json,
    Network,
    NoShare,
    Overlap,
    Plugins,
    TimeLimit,
)

app = typer.Typer(
    help="Finds which layer type of a CNN deserves an FPGA's one accelerator, measured on RTL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cotune {importlib.metadata.version('cotune')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


@app.command()
def explore(
    network: Network,
    board: Board = "pynq-z2",
    budget: Budget = None,
    dtype: DType = None,
    input_shape: InputShape = None,
    calibrate: Calibrate = None,
    core: Core = None,
    design: Annotated[
        list[str] | None,
        typer.Option(help="Rank exactly this design, such as gemm:16x16. Repeatable.", metavar="D"),
    ] = None,
    plugins: Plugins = None,
    no_share: NoShare = False,
    costs: Annotated[
        Path | None,
        typer.Option(help="Rank from your own times, with no simulation.", metavar="FILE.csv"),
    ] = None,
    overlap: Overlap = False,
    reconfigure_ms: Annotated[
        float | None,
        typer.Option(help="Also plan a sequence of designs, if a swap takes T ms.", metavar="T"),
    ] = None,
    synthesize: Annotated[
        bool, typer.Option("--synthesize", help="Check with Yosys that the winner fits.")
    ] = False,
    effort: Annotated[
        str, typer.Option(help="How deep the search goes.", metavar="quick|normal|thorough")
    ] = "normal",
    out: Annotated[
        Path | None,
        typer.Option(help="Write report.html, result.json and two CSV files here.", metavar="DIR"),
    ] = None,
    device: Device = "sim",
    builds: Builds = None,
    time_limit: TimeLimit = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Rank the accelerators that a network could have, against tuned software."""
    from cotune.cli.terminal.progress import show_progress

    with show_progress() as progress:
        result = cotune.explore(
            network,
            board=board,
            budget=budget,
            dtype=dtype,
            input_shape=input_shape,
            calibrate=calibrate,
            core=core,
            designs=design or (),
            plugins=plugins or (),
            share=not no_share,
            costs=costs,
            overlap=overlap,
            reconfigure_ms=reconfigure_ms,
            synthesize=synthesize,
            effort=effort,
            out=out,
            device=device,
            builds=builds or (),
            time_limit=time_limit,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    _print(result, as_json)


@app.command()
def inspect(
    network: Network,
    dtype: DType = None,
    input_shape: InputShape = None,
    calibrate: Calibrate = None,
    as_json: Json = False,
) -> None:
    """List a network's layers, shapes and multiply-accumulates."""
    _print(cotune.inspect(network, dtype, input_shape=input_shape, calibrate=calibrate), as_json)


@app.command()
def run(
    network: Network,
    input_file: Annotated[
        Path,
        typer.Option("--input", help="Inputs in the model's own layout and type.", metavar="X.npy"),
    ],
    output: Annotated[Path, typer.Option(help="Where the outputs go.", metavar="Y.npy")],
    design: Annotated[
        str, typer.Option(help="best, none, or a design such as stencil:3.", metavar="D")
    ] = "best",
    device: Annotated[
        str,
        typer.Option(help="The RTL in simulation, NumPy, or a board.", metavar="sim|reference|URL"),
    ] = "sim",
    builds: Builds = None,
    board: Board = "pynq-z2",
    budget: Budget = None,
    dtype: DType = None,
    input_shape: InputShape = None,
    calibrate: Calibrate = None,
    core: Core = None,
    plugins: Plugins = None,
    no_share: NoShare = False,
    overlap: Overlap = False,
    trace: Annotated[
        Path | None, typer.Option(help="Write the first input's waveform.", metavar="FILE.vcd")
    ] = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Run a network on your inputs, and show where its cycles go."""
    from cotune.cli.terminal.progress import show_progress

    with show_progress() as progress:
        result = cotune.run(
            network,
            input_file,
            output=output,
            design=design,
            device=device,
            builds=builds or (),
            board=board,
            budget=budget,
            dtype=dtype,
            input_shape=input_shape,
            calibrate=calibrate,
            core=core,
            plugins=plugins or (),
            share=not no_share,
            overlap=overlap,
            trace=trace,
            jobs=jobs,
            progress=progress,
        )
    _print(result, as_json)


@app.command()
def tune(
    network: Network,
    layer: Annotated[str | None, typer.Option(help="Only this layer.", metavar="NAME")] = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            help="forest (the default), svr, linear, mlp, random or exhaustive.", metavar="S"
        ),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(help="For each layer. By default, a tenth of its schedules.", metavar="N"),
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the strategy's random choices.", metavar="N")] = 0,
    board: Board = "pynq-z2",
    dtype: DType = None,
    input_shape: InputShape = None,
    calibrate: Calibrate = None,
    core: Core = None,
    device: Device = "sim",
    builds: Builds = None,
    time_limit: TimeLimit = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Tune each layer's software kernel, and show the gain over plain loops."""
    from cotune.cli.terminal.progress import show_progress

    with show_progress() as progress:
        result = cotune.tune(
            network,
            layer=layer,
            strategy=strategy,
            trials=trials,
            seed=seed,
            board=board,
            dtype=dtype,
            input_shape=input_shape,
            calibrate=calibrate,
            core=core,
            device=device,
            builds=builds or (),
            time_limit=time_limit,
            jobs=jobs,
            cluster=cluster,
            progress=progress,
        )
    _print(result, as_json)


@app.command()
def build(
    network: Network,
    out: Annotated[Path, typer.Option(help="A new folder, or an earlier build.", metavar="DIR")],
    design: Annotated[
        str | None,
        typer.Option(help="best (the default), none, or a design such as stencil:3.", metavar="D"),
    ] = None,
    board: Annotated[
        str | None,
        typer.Option(help="A board's name or file. By default, pynq-z2.", metavar="NAME|FILE"),
    ] = None,
    clock_mhz: Annotated[
        float | None, typer.Option(help="The clock, in place of the board's own.", metavar="F")
    ] = None,
    reuse: Annotated[
        Path | None,
        typer.Option("--build", help="Keep this build's hardware and bitstream.", metavar="DIR"),
    ] = None,
    no_bitstream: Annotated[
        bool, typer.Option("--no-bitstream", help="Stop before Vivado or nextpnr.")
    ] = False,
    budget: Budget = None,
    dtype: DType = None,
    input_shape: InputShape = None,
    calibrate: Calibrate = None,
    core: Core = None,
    plugins: Plugins = None,
    no_share: NoShare = False,
    overlap: Overlap = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Write all that a board needs: RTL, firmware, the agent and, with the tools, a bitstream."""
    from cotune.cli.terminal.building import warn_of_random_weights
    from cotune.cli.terminal.progress import show_progress

    with show_progress() as progress:
        result = cotune.build(
            network,
            out,
            design=design,
            board=board,
            clock_mhz=clock_mhz,
            reuse=reuse,
            bitstream=not no_bitstream,
            budget=budget,
            dtype=dtype,
            input_shape=input_shape,
            calibrate=calibrate,
            core=core,
            plugins=plugins or (),
            share=not no_share,
            overlap=overlap,
            jobs=jobs,
            progress=progress,
        )
    _print(result, as_json)
    if not result.real_weights:
        warn_of_random_weights()


@app.command()
def generate(
    design: Design,
    out: Annotated[Path, typer.Option(help="A new folder, or an earlier kit.", metavar="DIR")],
    soc: Annotated[bool, typer.Option("--soc", help="The whole system, with the core.")] = False,
    plugins: Plugins = None,
    dtype: DesignType = None,
    board: Board = "pynq-z2",
    core: Annotated[str | None, typer.Option(help="The core of --soc.", metavar="ISA")] = None,
    as_json: Json = False,
) -> None:
    """Write one accelerator's Verilog and C driver, with a bench that runs without cotune."""
    from cotune.cli.terminal.progress import show_progress

    with show_progress():
        result = cotune.generate(
            design, out, soc=soc, plugins=plugins or (), dtype=dtype, board=board, core=core
        )
    _print(result, as_json)


@app.command()
def conform(
    design: Design,
    plugins: Plugins = None,
    dtype: DesignType = None,
    board: Board = "pynq-z2",
    network: Annotated[
        Path | None, typer.Option(help="Also run this network's layers.", metavar="FILE")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the data and the stalls.", metavar="N")] = 0,
    as_json: Json = False,
) -> None:
    """Check an accelerator against the rules of the slot and of AXI, and against the reference."""
    from cotune.cli.terminal.progress import show_progress

    with show_progress() as progress:
        result = cotune.conform(
            design,
            plugins=plugins or (),
            dtype=dtype,
            board=board,
            network=network,
            seed=seed,
            progress=progress,
        )
    _print(result, as_json)
    raise typer.Exit(0 if result.passed else 1)


@app.command()
def deploy(
    folder: Annotated[Path, typer.Argument(help="A folder from `cotune build`.", metavar="DIR")],
    device: Annotated[str, typer.Option(help="tcp://HOST:PORT or serial:PORT.", metavar="URL")],
    input_file: Annotated[
        Path | None,
        typer.Option("--input", help="By default, the build's check input.", metavar="X.npy"),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Where the outputs go.", metavar="Y.npy")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Compare with simulation and with the ARM core.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Load a build on a board, check it, and run it. The secret is in COTUNE_TOKEN."""
    from cotune.cli.terminal.building import warn_of_random_weights
    from cotune.cli.terminal.progress import show_progress

    with show_progress() as progress:
        result = cotune.deploy(
            folder, device, input_file, output=output, compare=compare, progress=progress
        )
    _print(result, as_json)
    if not result.real_weights:
        warn_of_random_weights()


@app.command()
def virtual_board(
    folders: Annotated[
        list[Path], typer.Argument(help="The builds whose RTL it can hold.", metavar="DIR...")
    ],
    listen: Annotated[
        str, typer.Option(help="A TCP address, or a pseudo-terminal.", metavar="HOST:PORT|pty")
    ] = "127.0.0.1:7460",
    loader: Annotated[
        str, typer.Option(help="What its Linux has.", metavar="pynq|fpga-manager")
    ] = "pynq",
) -> None:
    """Serve a simulated board until interrupted. Its URL is printed once it is ready."""
    from cotune.cli.terminal.progress import show_progress

    with show_progress():
        board = cotune.virtual_board(folders, listen, loader=loader)
    with board:
        print(board.url, flush=True)
        signal.pause()


@app.command()
def cache(
    export: Annotated[
        Path | None, typer.Option(help="Write every stored result here.", metavar="FILE.csv")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the results of other versions of cotune.")
    ] = False,
    older_than: Annotated[
        float | None,
        typer.Option(help="With --prune: also results and builds this old.", metavar="DAYS"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show, export or prune the stored results and builds."""
    _print(cotune.cache(export=export, prune=prune, older_than=older_than), as_json)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Say which tools were found, and how to get those that are missing."""
    diagnosis = cotune.doctor()
    _print(diagnosis, as_json)
    raise typer.Exit(0 if diagnosis.ready else 1)


def _print(result: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        from cotune.cli.terminal.reports import print_report

        print_report(result)


def main() -> None:
    """Exits with 0, with 2 for bad input, or with 1 for any other failure."""
    # Unwinding on termination, as on Ctrl-C, is what ends the worker processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not suit its encoding
    try:
        app(prog_name="cotune")
    except cotune.CotuneError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, cotune.InputError) else 1)

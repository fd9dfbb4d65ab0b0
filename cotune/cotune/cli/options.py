"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Network = Annotated[
    Path, typer.Argument(help="A network YAML file, or a .tflite, .onnx or Darknet .cfg model.")
]
Board = Annotated[str, typer.Option(help="A board's name, or a board file.", metavar="NAME|FILE")]
Budget = Annotated[
    str | None,
    typer.Option(help="Limits for the whole system, such as dsp=64,lut=20000.", metavar="LIMITS"),
]
DType = Annotated[
    str | None,
    typer.Option(help="int8 or float32. int8 quantises a float32 model.", metavar="TYPE"),
]
InputShape = Annotated[
    list[str] | None,
    typer.Option(
        help="Sizes that the model leaves open, such as 1x3x96x96. Repeatable.",
        metavar="[NAME=]SHAPE",
    ),
]
Calibrate = Annotated[
    Path | None,
    typer.Option(help="Sample inputs, from which --dtype int8 takes its scales.", metavar="X.npy"),
]
Core = Annotated[
    str | None,
    typer.Option(
        help="rv32im, rv32imf, rv32im_zve32x, rv32imf_zve32f, rv32imf_xssr, or auto to rank them. "
        "A vector core takes :vlen=N,lanes=N. By default, the plainest that the network needs.",
        metavar="ISA",
    ),
]
NoShare = Annotated[
    bool, typer.Option("--no-share", help="An accelerator runs only its own layer type.")
]
Overlap = Annotated[
    bool, typer.Option("--overlap", help="The core takes a share of hardware layers, if that wins.")
]
Jobs = Annotated[
    int | None, typer.Option(help="Worker processes. By default, one for each CPU.", metavar="N")
]
Cluster = Annotated[
    str | None, typer.Option(help="A Dask scheduler whose workers do the work.", metavar="ADDRESS")
]
TimeLimit = Annotated[
    float | None,
    typer.Option(help="After this long, do only what an answer needs.", metavar="SECONDS"),
]
Device = Annotated[
    str, typer.Option(help="The RTL in simulation, or a board with --build.", metavar="sim|URL")
]
Builds = Annotated[
    list[Path] | None,
    typer.Option("--build", help="A build that the board may load. Repeatable.", metavar="DIR"),
]
Design = Annotated[str, typer.Argument(help="A family and any parameters, such as gemm:8x8.")]
DesignType = Annotated[str | None, typer.Option(help="int8 (default) or float32.", metavar="TYPE")]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", help="A family of your own. Repeatable.", metavar="FILE.py"),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a report.")]

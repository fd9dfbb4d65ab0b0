"""The processing system's cell. All of its inputs are listed, so that none is left floating."""

from collections.abc import Mapping

from amaranth import Const, Instance, Value

_ADDRESS = {"ADDR": 32, "BURST": 2, "CACHE": 4, "LEN": 4, "LOCK": 2, "PROT": 3, "QOS": 4}


def _slave_port(id_bits: int, data_bits: int, *extra: tuple[str, int]) -> dict[str, int]:
    address = _ADDRESS | {"ID": id_bits, "SIZE": 2, "VALID": 1}
    pins = {channel + name: bits for channel in ("AR", "AW") for name, bits in address.items()}
    pins |= {"WDATA": data_bits, "WID": id_bits, "WSTRB": data_bits // 8}
    return pins | _bits("ACLK BREADY RREADY WLAST WVALID") | dict(extra)


def _bits(names: str) -> dict[str, int]:
    return dict.fromkeys(names.split(), 1)


# A prefix, how many units have it, and the inputs of each.
_UNITS = (
    ("DMA", 4, _bits("ACLK DAREADY DRLAST DRVALID") | {"DRTYPE": 2}),
    ("EMIOCAN", 2, _bits("PHYRX")),
    (
        "EMIOENET",
        2,
        _bits("EXTINTIN GMIICOL GMIICRS GMIIRXCLK GMIIRXDV GMIIRXER GMIITXCLK MDIOI")
        | {"GMIIRXD": 8},
    ),
    ("EMIOI2C", 2, _bits("SCLI SDAI")),
    ("EMIOSDIO", 2, _bits("CDN CLKFB CMDI WP") | {"DATAI": 4}),
    ("EMIOSPI", 2, _bits("MI SCLKI SI SSIN")),
    ("EMIOTTC", 2, {"CLKI": 3}),
    ("EMIOUART", 2, _bits("CTSN DCDN DSRN RIN RX")),
    ("EMIOUSB", 2, _bits("VBUSPWRFAULT")),
    (
        "MAXIGP",
        2,
        _bits("ACLK ARREADY AWREADY BVALID RLAST RVALID WREADY")
        | {"BID": 12, "BRESP": 2, "RDATA": 32, "RID": 12, "RRESP": 2},
    ),
    ("SAXIGP", 2, _slave_port(6, 32)),
    ("SAXIHP", 4, _slave_port(6, 64, ("RDISSUECAP1EN", 1), ("WRISSUECAP1EN", 1))),
)
INPUT_BITS = {
    **{
        f"{prefix}{unit}{name}": bits
        for prefix, units, pins in _UNITS
        for unit in range(units)
        for name, bits in pins.items()
    },
    **{
        f"SAXIACP{name}": bits
        for name, bits in _slave_port(3, 64, ("ARUSER", 5), ("AWUSER", 5)).items()
    },
    **_bits("EMIOPJTAGTCK EMIOPJTAGTDI EMIOPJTAGTMS EMIOSRAMINTIN EMIOTRACECLK EMIOWDTCLKI"),
    **_bits("EVENTEVENTI FPGAIDLEN FTMDTRACEINCLOCK FTMDTRACEINVALID"),
    **{"DDRARB": 4, "EMIOGPIOI": 64, "FCLKCLKTRIGN": 4, "IRQF2P": 20},
    **{"FTMDTRACEINATID": 4, "FTMDTRACEINDATA": 32},
    **{"FTMTF2PDEBUG": 32, "FTMTF2PTRIG": 4, "FTMTP2FTRIGACK": 4},
}


def ps7_cell(pins: Mapping[str, Value]) -> Instance:
    """The cell with these pins, its other inputs low, and its own pads left to the tools."""
    inputs = [
        ("i", name, pins[name][:bits] if name in pins else Const(0, bits))
        for name, bits in INPUT_BITS.items()
    ]
    outputs = [("o", name, value) for name, value in pins.items() if name not in INPUT_BITS]
    # The top level has no ports, so without these the tools would find all of it unused.
    keep = [("a", "DONT_TOUCH", "TRUE"), ("a", "keep", 1)]
    return Instance("PS7", *keep, *inputs, *outputs)

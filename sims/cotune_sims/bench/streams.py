"""Holds every stream inside a design to Amaranth's rules, in any simulator."""

from collections.abc import Iterator
from typing import Any

from amaranth import Cat, Elaboratable, Fragment, Module, Print, Signal, Value
from amaranth.lib import stream, wiring

BROKEN = "broken stream "


class Watched(Elaboratable):
    """The component, which now prints a line when one of its streams breaks a rule.

    The line starts with `BROKEN`. A bench that sees one raises `RuleViolation`.
    """

    def __init__(self, component: wiring.Component) -> None:
        self._component = component

    def __getattr__(self, name: str) -> Any:
        return getattr(self._component, name)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.watched = inner = Fragment.get(self._component, platform)
        domains = (it for _, part in _parts(inner) for it in part.domains.values())
        resetting = Cat(it.rst for it in domains if it.rst is not None).any()
        for name, port in streams_in(inner).items():
            with m.If(breaks_offer(m, port, resetting)):
                m.d.sync += Print(f"{BROKEN}{name}: an offer fell or changed before ready")
        return m


def breaks_offer(m: Module, port: Any, resetting: Value | int = 0) -> Value:
    """Whether what was offered and not taken in the last cycle is gone or different."""
    payload = Value.cast(port.payload).as_unsigned()
    waiting, offered = Signal(), Signal(len(payload), reset_less=True)
    m.d.sync += [waiting.eq(port.valid & ~port.ready & (resetting == 0)), offered.eq(payload)]
    return waiting & (~port.valid | (payload != offered))


def streams_in(fragment: Fragment) -> dict[str, Any]:
    """Every stream that is a port of some component in the design, by its path."""
    found: dict[str, Any] = {}
    for path, part in _parts(fragment):
        for component in (it for it in part.origins or () if isinstance(it, wiring.Component)):
            found |= dict(_streams(component, path))
    return found


def _parts(fragment: Fragment, path: str = "top") -> Iterator[tuple[str, Fragment]]:
    yield path, fragment
    for index, (part, name, _) in enumerate(fragment.subfragments):
        yield from _parts(part, f"{path}.{name or index}")


def _streams(port: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(port, list):
        for index, item in enumerate(port):
            yield from _streams(item, f"{path}[{index}]")
    elif isinstance(port.signature, stream.Signature):
        yield path, port
    else:
        for name, member in port.signature.members.items():
            if member.is_signature:
                yield from _streams(getattr(port, name), f"{path}.{name}")

"""Finds the streams whose `valid` waits for `ready`."""

from amaranth import Fragment, Signal, Value
from amaranth.hdl._ir import build_netlist

from cotune_sims.bench.streams import streams_in


def waiting_for_ready(component):
    """The streams whose `ready` reaches their `valid` through logic alone."""
    fragment = Fragment.get(component, None)
    streams = streams_in(fragment)
    ports = [Value.cast(value) for _, _, value in component.signature.flatten(component)]
    netlist = build_netlist(fragment, [it for it in ports if isinstance(it, Signal)])

    def net_of(signal):
        return netlist.signals.get(signal, [None])[0] if isinstance(signal, Signal) else None

    def cone(net):
        seen, left = set(), [net]
        while left:
            if (net := left.pop()) is not None and net.is_cell and net not in seen:
                seen.add(net)
                left += [it for it, _ in netlist.cells[net.cell].comb_edges_to(net.bit)]
        return seen

    assert streams
    return [name for name, it in streams.items() if net_of(it.ready) in cone(net_of(it.valid))]

"""Runs between routing and writing the SDF file.

After routing, nextpnr renames each LUT's inputs to the pins that the router chose, and gives two
LUTs in one site each other's inputs. It then finds no route for a renamed input, and writes an
estimate in place of its delay. This puts every input back where its route ends.
"""

from typing import Any

_INPUTS = ("A1", "A2", "A3", "A4", "A5", "A6")


def restore_lut_inputs(context: Any) -> None:
    for name, cell in context.cells:
        attributes = {key: str(value) for key, value in cell.attrs}
        if not attributes.get("X_ORIG_TYPE", "").startswith("LUT"):
            continue  # the inputs of a memory or a shift register are never permuted
        nets = {port: info.net.name for port, info in cell.ports if port in _INPUTS and info.net}
        own = {
            net for port, net in nets.items() if attributes.get(f"X_ORIG_PORT_{port}", "").strip()
        }
        for port in nets:
            context.disconnectPort(name, port)
        ports = {port for port, _ in cell.ports}
        for port in _INPUTS:
            wire = (
                context.getBelPinWire(cell.bel, port) if port != "A6" or "O5" not in ports else ""
            )
            if wire and (net := context.getBoundWireNet(wire)) and net.name in own:
                if port not in ports:
                    cell.addInput(port)
                context.connectPort(net.name, name, port)
                own.remove(net.name)
        if own:
            raise RuntimeError(f"no route of {sorted(own)} ends at {name}")


if __name__ == "__main__":
    restore_lut_inputs(globals()["ctx"])

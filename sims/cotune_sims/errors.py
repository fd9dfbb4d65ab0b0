"""The ways in which simulation fails."""


class SimulationError(RuntimeError):
    """A tool is missing, a build failed, or the simulated hardware broke a rule."""


class RuleViolation(SimulationError):
    """Under a bench, the hardware broke a rule of a stream, the bus or the slot, or it hung."""


class BusViolation(RuleViolation):
    """The broken rule is one of the memory bus."""

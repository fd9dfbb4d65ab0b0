"""The ways in which simulation fails."""


class SimulationError(RuntimeError):
    """A tool is missing, a build failed, or the simulated hardware broke a rule."""

"""The failures that are reported without a traceback."""


class HostError(Exception):
    """A build folder, a board or the link to it failed."""


class UsageError(HostError, ValueError):
    """A URL, an option or an input is wrong."""


class BuildError(UsageError):
    """A build folder is incomplete, damaged or meant for something else."""


class LinkError(HostError):
    """The other end is gone, silent or unintelligible. The connection is of no further use."""


class BoardError(HostError):
    """The board refused a request, or failed to carry it out."""


class FirmwareError(HostError):
    """Firmware trapped, hung or gave a wrong result."""

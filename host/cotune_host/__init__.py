"""What runs beside a device. Depends on no other cotune package, and runs on Python 3.8."""

from cotune_host.errors import HostError
from cotune_host.model import Model

__all__ = ["HostError", "Model"]

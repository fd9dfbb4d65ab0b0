"""Co-tuning of software kernels and one hardware accelerator for a CNN on an FPGA."""

import importlib
from typing import TYPE_CHECKING, Any

from cotune.basis import Basis
from cotune.errors import CotuneError, InputError

if TYPE_CHECKING:
    from cotune.building.builder import build
    from cotune.building.result import BuildResult
    from cotune.cache_upkeep import CacheReport, cache
    from cotune.conformance.result import Conformance
    from cotune.conformance.suite import conform
    from cotune.deployment.deploy import deploy
    from cotune.deployment.results import Deployment
    from cotune.deployment.virtual import VirtualBoard, virtual_board
    from cotune.diagnosis import Diagnosis, doctor
    from cotune.exploration import explore
    from cotune.inference import run
    from cotune.inspection import Inspection, inspect
    from cotune.kits.generator import generate
    from cotune.kits.result import Kit
    from cotune.layer_tuning import tune
    from cotune.results import Exploration, RunResult, Tuning

__all__ = [
    "Basis",
    "BuildResult",
    "CacheReport",
    "Conformance",
    "CotuneError",
    "Deployment",
    "Diagnosis",
    "Exploration",
    "InputError",
    "Inspection",
    "Kit",
    "RunResult",
    "Tuning",
    "VirtualBoard",
    "build",
    "cache",
    "conform",
    "deploy",
    "doctor",
    "explore",
    "generate",
    "inspect",
    "run",
    "tune",
    "virtual_board",
]

# Imported on first use, so that `cotune --help` and worker processes start quickly.
_MODULES = {
    "BuildResult": "building.result",
    "CacheReport": "cache_upkeep",
    "Conformance": "conformance.result",
    "Deployment": "deployment.results",
    "Diagnosis": "diagnosis",
    "Exploration": "results",
    "Inspection": "inspection",
    "Kit": "kits.result",
    "RunResult": "results",
    "Tuning": "results",
    "VirtualBoard": "deployment.virtual",
    "build": "building.builder",
    "cache": "cache_upkeep",
    "conform": "conformance.suite",
    "deploy": "deployment.deploy",
    "doctor": "diagnosis",
    "explore": "exploration",
    "generate": "kits.generator",
    "inspect": "inspection",
    "run": "inference",
    "tune": "layer_tuning",
    "virtual_board": "deployment.virtual",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

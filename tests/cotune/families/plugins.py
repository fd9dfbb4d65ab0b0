"""The plug-ins that tests load, and a network for them."""

from tests.conftest import ROOT

MAXIMUM = ROOT / "tests" / "cotune" / "families" / "maximum.py"
MATVEC = ROOT / "examples" / "matvec" / "matvec.py"
AUTOENCODER = ROOT / "examples" / "autoencoder.yaml"

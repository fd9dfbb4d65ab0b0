"""cocotb benches that check protocols under random stalls. They need the `bench` extra."""

# ruff: noqa: F401
from cotune_sims.bench.memory import Axi3Memory
from cotune_sims.bench.monitors import Axi3Monitor, StreamMonitor
from cotune_sims.bench.runner import run_bench
from cotune_sims.bench.slot import SlotJob, SlotResult, run_slot, run_slot_batch
from cotune_sims.bench.soc import SocResult, run_soc
from cotune_sims.bench.stimulus import Stalls, StreamSource, reset, tick
from cotune_sims.errors import RuleViolation

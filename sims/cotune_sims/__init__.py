"""RTL simulation: Verilator builds, the simulated device and cocotb benches."""

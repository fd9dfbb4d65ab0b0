"""The driver and the cycle model of the GEMM accelerator."""

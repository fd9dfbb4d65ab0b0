"""The systolic GEMM accelerator."""

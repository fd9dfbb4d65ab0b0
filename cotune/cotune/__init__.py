"""Co-tuning of software kernels and one hardware accelerator for a CNN on an FPGA."""

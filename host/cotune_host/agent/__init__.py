"""What runs on a Zynq's Linux: it loads designs, runs firmware, and serves both to clients."""

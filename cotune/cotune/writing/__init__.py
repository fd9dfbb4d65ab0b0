"""How every output reaches the disk: whole or not at all, and never over an input."""

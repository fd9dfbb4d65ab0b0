"""A placer for 7-series that sees every path, and spreads what would be too dense to route."""

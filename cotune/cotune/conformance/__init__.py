"""`cotune conform`: the checks that any family must pass."""

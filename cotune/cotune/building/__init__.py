"""`cotune.build`: from a network to a folder that a board can run."""

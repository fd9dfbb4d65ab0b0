"""The files of `cotune explore --out`."""

"""Decides which accelerator fills the slot. It knows families only through `Family`."""

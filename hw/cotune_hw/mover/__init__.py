"""The mover: what either family leaves over, streamed through the slot."""

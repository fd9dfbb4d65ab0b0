"""The logic between the system and a board, shared by the top levels."""

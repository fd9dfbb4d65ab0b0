"""Builds on boards: loading them, measuring them, and what a build folder carries for that."""

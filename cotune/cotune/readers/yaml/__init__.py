"""Reads YAML files, and networks written as such."""

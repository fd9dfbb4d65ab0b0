"""Reads Darknet models."""

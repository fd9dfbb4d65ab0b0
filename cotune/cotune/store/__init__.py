"""Figures kept between runs."""

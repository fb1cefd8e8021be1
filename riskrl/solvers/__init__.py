"""Exact answers for finite problems, in float64."""

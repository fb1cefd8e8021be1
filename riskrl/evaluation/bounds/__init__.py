"""Confidence bounds that hold for every sample size, given the range of the costs."""

"""Scores of a policy, with their uncertainty."""

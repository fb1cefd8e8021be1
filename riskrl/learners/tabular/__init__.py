"""Learners that count transitions in a finite problem."""

"""Learners that replay stored steps, and the actor and critics that they share."""

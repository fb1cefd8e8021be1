"""Spaces, batches of episodes, and replay."""

"""Envs: the batched tensor interface, the built-in problems, and bridges to Gymnasium."""

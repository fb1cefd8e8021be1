"""`evaluate`: a trained policy beside its baselines."""

"""PPO for static risk. `learner` runs the stages, `branch` updates, and `targets` has the maths."""

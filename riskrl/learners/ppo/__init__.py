"""PPO for static risk: `learner` is the update, and `goal` says what it descends."""

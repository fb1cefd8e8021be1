"""PPO for static risk. `learner` is the update, and `budget.goal` says what it descends."""

"""Risk-aware bandits: rules that rank arms, as learners and for live decisions."""

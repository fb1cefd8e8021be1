"""A static risk as an expected loss on states that carry a budget."""

"""A static risk as an ordinary decision problem on states that carry a budget."""

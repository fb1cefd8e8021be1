"""What people read: summaries and plots, made from plain data."""

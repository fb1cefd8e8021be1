"""What only portfolios need."""

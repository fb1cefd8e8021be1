"""Names and plain data for the objects of a run."""

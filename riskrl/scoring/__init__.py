"""The final policy's entries in result.json."""

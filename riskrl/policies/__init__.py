"""Policies: inputs, a body and a head."""

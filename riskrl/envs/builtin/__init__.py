"""The envs that come with riskrl."""

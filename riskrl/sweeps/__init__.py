"""Many runs, and the frontier that they trace."""

"""Risk measures: differentiable functions of a discrete distribution of costs."""

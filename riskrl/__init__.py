"""Reinforcement learning that minimises a risk measure instead of the mean."""

import lazy_loader
import wrapt

# The public names, listed in __init__.pyi, load on first use: `riskrl --help` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"

# Now if Gymnasium is imported, or else as soon as it is: `riskrl --help` needs no NumPy either.
wrapt.register_post_import_hook("riskrl.envs.registry:register_all", "gymnasium")

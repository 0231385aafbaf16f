"""Learn cost-to-go functions and controllers from logs and simulators, and know how far to trust them.

The public names are listed in `__init__.pyi` and imported on first use, so that start-up stays quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

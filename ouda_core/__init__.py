"""The public API, listed in `__init__.pyi`. Names load on first use, so listing plugins loads no torch."""

import lazy_loader

from ouda_core.support.versions import VERSION

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = VERSION

"""Multiple-instance learning: labels on bags of instances."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so a command loads only what it needs.
_import_name, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("errors", "kernels", "learners", "models", "testing")]


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version  # takes longer to import than this whole module

        return version("milpipe")
    return _import_name(name)

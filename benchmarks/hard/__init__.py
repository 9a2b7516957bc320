"""Posteriors far from normal. Each module that has a dict `PROBLEMS` adds its problems, by name."""

import pkgutil
from functools import cache
from importlib import import_module


@cache
def problems():
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "__main__"]
    modules = [import_module(f"{__name__}.{name}") for name in names]
    return {
        name: problem
        for module in modules
        for name, problem in getattr(module, "PROBLEMS", {}).items()
    }

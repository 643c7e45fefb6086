"""Process-wide settings that make a short run quick. Only the command line applies them."""

import atexit
import gc
import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# onnx-ir imports these for its symbolic arithmetic, which a check does not use. They take 0.4 s.
_DEFERRED = ("sympy", "onnx_ir._symbolic_shapes")


class _Deferred(ModuleType):
    """Stands in `sys.modules` for a module, and imports it when something in it is first wanted."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # asked of every module, by `inspect` and `warnings`
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def tune() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads costs more than they save
    for name in _DEFERRED:
        module = sys.modules.setdefault(name, _Deferred(name))
        module.__spec__ = module.__spec__ or ModuleSpec(name, None)
    # Nearly all that a run makes lives until its end, so looking for garbage is wasted time.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)

"""Which TensorRT this machine has, found without importing it."""

import functools
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

HOW_TO_INSTALL = "`pip install tensorrt-rtx` gives one that builds without a GPU"


@dataclass(frozen=True)
class Builder:
    module: str
    version: str

    @property
    def product(self) -> str:
        return "rtx" if self.module == "tensorrt_rtx" else "classic"

    def __str__(self) -> str:
        return f"TensorRT{'-RTX' if self.product == 'rtx' else ''} {self.version}"


@functools.cache
def installed_builders() -> tuple[Builder, ...]:
    """Classic TensorRT first: whoever has installed it deploys on it."""
    found = []
    for module in ("tensorrt", "tensorrt_rtx"):
        spec = find_spec(module)
        if spec and spec.origin and (version := _version(module, Path(spec.origin))):
            found.append(Builder(module, version))
    return tuple(found)


def _version(module: str, source: Path) -> str | None:
    # JetPack's package has the number in its source; the wheels have it in a folder's name.
    texts = [f'__version__ = "{p.name.partition("-")[2]}' for p in source.parents[1].glob(f"{module}*-info")]
    for text in (source.read_text(errors="replace"), *sorted(texts)):
        if match := re.search(r"__version__ = ['\"](\d+(?:\.\d+)+)", text):
            return match[1]
    return None

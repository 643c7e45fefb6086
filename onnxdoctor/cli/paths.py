"""Find the models that a command is about."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..config import Config
from ..errors import UsageError

_NEVER_SEARCHED = {"node_modules", "site-packages", "__pycache__"}


def find_models(
    paths: Sequence[str] | None,
    config: Config | None = None,
    *,
    skip_fixed: bool = False,
    force_exclude: bool = False,
) -> list[str]:
    """A file is taken as named; a folder is searched, less hidden folders and virtual environments."""
    found = []
    for path in paths or ["."]:
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
            found += [str(f) for f in _search(path) if not (skip_fixed and f.name.endswith(".fixed.onnx"))]
        else:
            found.append(path)
    if not found:
        raise UsageError(f"there is no .onnx file in {', '.join(paths or ['the current folder'])}")
    named = () if force_exclude else paths or ()
    return [path for path in dict.fromkeys(found) if path in named or not (config and config.excludes(path))]


def _search(root: str) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if _is_searched(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(files) if name.lower().endswith(".onnx"))


def _is_searched(folder: Path) -> bool:
    is_environment = any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return not (folder.name.startswith(".") or folder.name in _NEVER_SEARCHED or is_environment)

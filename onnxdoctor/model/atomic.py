"""Write a file so that a failure or a kill leaves either the old one or the whole new one."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with _nameless(partial) as file:
            yield file
            sync(file)
        if path.exists():
            partial.chmod(path.stat().st_mode & 0o777)
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def _nameless(path: Path) -> Iterator[IO[bytes]]:
    """Where the system can, the file has no name until it is closed, so that even a kill leaves nothing."""
    try:
        links = os.open("/proc/self/fd", os.O_RDONLY)
        try:
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except BaseException:
            os.close(links)
            raise
    except (AttributeError, OSError):
        with path.open("xb") as file:
            yield file
        return
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            os.link(str(descriptor), path, src_dir_fd=links)
    finally:
        os.close(links)

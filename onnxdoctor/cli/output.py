"""Reports go to standard output; progress and complaints go to standard error."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..results import CheckResult
from ..settings import Settings

if TYPE_CHECKING:
    from rich.console import RenderableType


def show(items: "Iterable[RenderableType]") -> None:
    from rich.console import Console

    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    console = Console(highlight=False, markup=False, emoji=False)
    for item in items:
        console.print(item, soft_wrap=hasattr(item, "plain"))


def complain(error: Exception) -> None:
    from ..reports.lines import clean

    print(f"onnxdoctor: {clean(error)}", file=sys.stderr)


@contextlib.contextmanager
def progress(settings: Settings) -> Iterator[Settings]:
    """Settings whose steps show beside a spinner, in a terminal."""
    if not sys.stderr.isatty():
        yield settings
        return
    from rich.console import Console

    from ..reports.lines import line

    with Console(stderr=True).status("") as status:
        yield replace(settings, progress=lambda step: status.update(line(step)))


def exit_status(results: Sequence[CheckResult]) -> int:
    return max((2 if not result.readable else 0 if result.ok else 1 for result in results), default=0)

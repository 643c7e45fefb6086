"""Run `check` or `fix` over many models: trouble with one does not stop the others."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import typer

from ..results import CheckResult
from .output import complain, describe, exit_status, show, write_report

if TYPE_CHECKING:
    from rich.console import RenderableType

R = TypeVar("R", bound=CheckResult)


def run_batch(
    models: Sequence[str],
    job: Callable[[str], list[R]],
    output_format: str,
    as_text: "Callable[[list[R]], Iterable[RenderableType]]",
) -> None:
    """Text is shown as each model is done. Ends with the exit status."""
    results: list[R] = []
    status = 0
    for model in models:
        try:
            found = job(model)
        except Exception as error:
            if len(models) == 1:
                raise
            complain(f"{model}: {describe(error)}")
            status = 2
            continue
        if output_format == "text":
            show([*([""] if results else []), *as_text(found)])
        results += found
    if output_format != "text":
        write_report(output_format, results)
    raise typer.Exit(max(status, exit_status(results)))

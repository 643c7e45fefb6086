"""`onnxdoctor fix`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import UsageError
from . import options as o
from .output import exit_status, progress, show
from .paths import find_models


def fix(
    context: typer.Context,
    paths: o.Paths = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: NAME.fixed.onnx.")
    ] = None,
    unsafe: Annotated[
        bool, typer.Option("--unsafe", help="Allow fixes that change results or outputs.")
    ] = False,
    no_build: Annotated[bool, typer.Option("--no-build", help="Skip the TensorRT build.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do everything but write.")] = False,
    in_place: Annotated[bool, typer.Option("--in-place", help="Replace the input.")] = False,
    target: o.Target = None,
    shapes: o.Shapes = None,
    min_shapes: o.MinShapes = None,
    opt_shapes: o.OptShapes = None,
    max_shapes: o.MaxShapes = None,
    dims: o.Dims = None,
    rules: o.Rules = None,
    ignore: o.Ignore = None,
    expect_inputs: o.ExpectInputs = None,
    plugins: o.Plugins = None,
    precision: o.Precision = None,
    max_items: o.MaxItems = None,
    inputs: o.Inputs = None,
    timeout: o.Timeout = None,
    output_format: o.Format = o.OutputFormat.text,
) -> None:
    """Rewrite, compare with the original, build, and only then write."""
    settings, models = o.settings_of(context.params), find_models(paths, skip_fixed=True)
    if output and len(models) > 1:
        raise UsageError(f"-o names one file, but there are {len(models)} models")
    from ..jobs.fixing import FixPlan, fix_model
    from ..reports import json_report, text

    plan, results = FixPlan(output, unsafe, not no_build, dry_run, in_place), []
    for index, model in enumerate(models):
        with progress(settings) as shown:
            results.append(fix_model(model, shown, plan))
        if output_format == "text":
            show([*[text.BLANK][:index], *text.fix_report(results[-1], o.flags_to_repeat(context.params))])
    if output_format == "json":
        print(json_report.models(results), end="")
    raise typer.Exit(exit_status(results))

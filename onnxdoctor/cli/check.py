"""`onnxdoctor check`."""

import typer

from . import options as o
from .output import exit_status, progress, show
from .paths import find_models


def check(
    context: typer.Context,
    paths: o.Paths = None,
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
    """Find problems. Needs no TensorRT."""
    settings, models = o.settings_of(context.params), find_models(paths)
    from ..jobs.checking import check_model
    from ..reports import json_report, text

    with progress(settings) as settings:
        results = [check_model(model, settings) for model in models]
    if output_format == "json":
        print(json_report.models(results), end="")
    else:
        for index, result in enumerate(results):
            show([*[text.BLANK][:index], *text.check_report(result, o.flags_to_repeat(context.params))])
    raise typer.Exit(exit_status(results))

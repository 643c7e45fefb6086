"""`onnxdoctor compare`."""

from typing import Annotated

import typer

from . import options as o
from .output import progress, show


def compare(
    context: typer.Context,
    model: o.Model,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="A second ONNX file.")],
    target: o.Target = None,
    shapes: o.Shapes = None,
    min_shapes: o.MinShapes = None,
    opt_shapes: o.OptShapes = None,
    max_shapes: o.MaxShapes = None,
    dims: o.Dims = None,
    inputs: o.Inputs = None,
    timeout: o.Timeout = None,
    output_format: o.Format = o.OutputFormat.text,
) -> None:
    """Compare the results of two models in onnxruntime."""
    settings = o.settings_of(context.params)
    from ..jobs.comparing import compare_models
    from ..reports import json_report, text

    with progress(settings) as settings:
        result = compare_models(model, other, settings)
    if output_format == "json":
        print(json_report.comparison(model, settings.target.name, result), end="")
    else:
        show([text.comparison_line(result)])
    raise typer.Exit({"same": 0, "different": 1, "not compared": 2}[result.status])

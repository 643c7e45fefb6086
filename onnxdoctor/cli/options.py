"""Flags that several commands share."""

import enum
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from ..settings import Options, Settings, make_settings


class OutputFormat(enum.StrEnum):
    text = "text"
    json = "json"


def _shapes(point: str) -> Any:
    return Option(
        f"--{point}-shapes", f"--{point}Shapes", metavar="SHAPES", help=f"The profile's {point} shapes."
    )


Paths = Annotated[
    list[str] | None, Argument(metavar="[PATH]...", help="Files or folders. Default: the current folder.")
]
Model = Annotated[str, Argument(metavar="MODEL", help="An ONNX file.")]
Target = Annotated[
    str | None,
    Option("--target", "-t", metavar="RELEASE", help="The release you deploy on: 8.6, rtx-1.7, jetpack-6.2."),
]
Shapes = Annotated[
    list[str] | None,
    Option("--shapes", metavar="SHAPES", help="Input shapes, as for trtexec: a:1x3x8x8,b:1x4."),
]
MinShapes = Annotated[list[str] | None, _shapes("min")]
OptShapes = Annotated[list[str] | None, _shapes("opt")]
MaxShapes = Annotated[list[str] | None, _shapes("max")]
Dims = Annotated[
    list[str] | None,
    Option("--dim", metavar="NAME=SIZES", help="A named dimension: batch=4, or batch=1:8:32."),
]
Rules = Annotated[
    list[str] | None, Option("--rule", metavar="RULE", help="Only these rules; commas and globs work.")
]
Ignore = Annotated[list[str] | None, Option("--ignore", metavar="RULE", help="Not these rules.")]
ExpectInputs = Annotated[
    list[str] | None, Option("--expect-input", metavar="NAME", help="An input that the model must depend on.")
]
Plugins = Annotated[
    list[str] | None,
    Option("--plugin", metavar="OP", help="An operator for which you have a TensorRT plugin."),
]
Precision = Annotated[
    str | None,
    Option("--precision", metavar="fp32|fp16", help="The precision that the engine will be built in."),
]
MaxItems = Annotated[
    int | None, Option("--max-items", metavar="N", help="The bound for an output whose size depends on data.")
]
Inputs = Annotated[
    Path | None, Option("--inputs", metavar="FILE", help="Your own samples: .npz, or Polygraphy's JSON.")
]
Timeout = Annotated[
    float | None,
    Option(
        "--timeout", metavar="SECONDS", help=f"For TensorRT and onnxruntime. Default: {Settings.timeout}."
    ),
]
Format = Annotated[OutputFormat, Option("--format", help="What to write to standard output.")]

_REPEATED = {
    "shapes": "--shapes",
    "min_shapes": "--min-shapes",
    "opt_shapes": "--opt-shapes",
    "max_shapes": "--max-shapes",
    "dims": "--dim",
    "rules": "--rule",
    "ignore": "--ignore",
    "expect_inputs": "--expect-input",
    "plugins": "--plugin",
    "precision": "--precision",
    "max_items": "--max-items",
    "inputs": "--inputs",
}


def options_of(parameters: Mapping[str, Any]) -> Options:
    """A command's parameters, which are named like the keywords of the Python API."""
    given = {
        key: value
        for key, value in parameters.items()
        if key in Options.__annotations__ and value is not None
    }
    return cast(Options, {k: ",".join(v) if k.endswith("shapes") else v for k, v in given.items()})


def settings_of(parameters: Mapping[str, Any]) -> Settings:
    return make_settings(options_of(parameters))


def flags_to_repeat(parameters: Mapping[str, Any]) -> list[str]:
    """What a suggested command needs in order to mean the same model and profile."""
    words = []
    for key, flag in _REPEATED.items():
        given = parameters.get(key)
        for value in given if isinstance(given, list | tuple) else [given] if given else []:
            words += [flag, str(value)]
    return words

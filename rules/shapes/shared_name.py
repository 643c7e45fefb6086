import functools
from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Ops, Problem, Value, model_rule, rejected, safe

from .common import evidence

_Place = tuple[Value, int]


@model_rule(
    "shared-dim-name",
    releases="8.2.., rtx",
    explains=[
        r"Input dimensions with this name have different constant values",
        r"all named dimensions that share the same name must be equal",
        r"Dimensions with name \S+ must be equal",
    ],
)
def shared_dim_name(context: Context) -> Iterator[Problem]:
    """Two input dimensions have one name, so TensorRT holds them to be equal.

    Paddle2ONNX and some other converters name every dynamic dimension `?` or `None`.
    onnxruntime does not mind. From 8.2 TensorRT takes each name at its word, and an
    image that is 48 high and 192 wide stops the build with "Input dimensions with
    this name have different constant values".

    It is an error if your sizes differ at `opt`. A placeholder that occurs twice is
    a warning even without sizes, since the engine would take only equal ones.

    The fix gives the dimensions names of their own, and changes nothing else.
    """
    places: dict[str, list[_Place]] = {}
    for value in context.inputs:
        for axis, dim in enumerate(value.shape or ()):
            if not isinstance(dim, int) and isinstance(dim.value, str) and dim.value:
                places.setdefault(dim.value, []).append((value, axis))
    named = {axis.name for axis in context.sizes.axes}
    given = {(axis.input, axis.index): sizes for axis, sizes in context.sizes.given.items()}
    for name, group in places.items():
        if len(group) < 2 or (name == "-1" and context.target.product == "rtx"):
            continue
        sizes = {place: given.get((place[0].name or "", place[1])) for place in group}
        usual = {each[1] for each in sizes.values() if each}
        is_one_size = (
            None not in sizes.values() and len({n for each in sizes.values() for n in each or ()}) == 1
        )
        if len(usual) < 2 and (name in named or is_one_size):
            continue
        kept = context.settings.sizes.dims.get(name) or sizes[group[-1]]
        strays = [place for place in group if name not in named or sizes[place] != kept]
        axes = (f"axis {axis} of '{value.name}'" for value, axis in group[:4])
        yield rejected(
            group[0][0],
            f"{context.target} takes dimensions with one name to be equal"
            + (", and your sizes for them differ" if len(usual) > 1 else ""),
            help="Some converters give every dynamic dimension the same name. Give each size its own.",
            detail=f"'{name}' names {', '.join(axes)}"
            + (f" and {len(group) - 4} more" if len(group) > 4 else ""),
            severity="error" if len(usual) > 1 else "warning",
            evidence=evidence(context),
            fix=safe(functools.partial(_rename, places=strays), "give each its own name", whole_graph=True),
        )


def _rename(op: Ops, places: list[_Place]) -> None:
    """The name goes from the other tensors too, where onnxruntime would plan its memory by it."""
    old = places[0][0].shape[places[0][1]]  # type: ignore[index]
    for value, axis in places:
        stem = "".join(letter if letter.isalnum() else "_" for letter in value.name or "")
        _set(value, {axis: op.fresh_name(f"{stem.strip('_')}_dim{axis}")})
    for value in op.context.flow.fed_by_inputs.difference(op.context.inputs):
        if axes := [axis for axis, dim in enumerate(value.shape or ()) if dim == old]:
            _set(value, dict.fromkeys(axes))


def _set(value: Value, names: dict[int, str | None]) -> None:
    assert value.shape is not None
    value.shape = value.shape.copy()
    for axis, name in names.items():
        value.shape[axis] = name

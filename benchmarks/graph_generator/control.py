"""Recipes: subgraphs, sequences and model-local functions."""

from onnx import TensorProto as T
from onnx import helper

from .scope import need, recipe
from .tensors import size_of


def _like(x):
    return lambda results: (results[0].dtype, results[0].shapes) == (x.dtype, x.shapes)


def _total(g, x):
    return g.op("ReduceSum", g.op("Cast", x, to=T.FLOAT), keepdims=0)


def _condition(g, x):
    kind = g.pick("input", "data", "data", "shape", "constant")
    if kind == "shape":
        return g.op("Greater", size_of(g, x, g.axis(x.rank)), g.constant([3]))
    if kind == "data":
        return g.op("Less", _total(g, x), g.constant(0, T.FLOAT))
    return g.input(T.BOOL, []) if kind == "input" else g.constant(g.chance(0.5))


@recipe(4)
def branch(g, x):
    need(g.depth < 2)
    condition, first, second = _condition(g, x), g.child(), g.child()
    a = first.step(x)[0]
    if g.chance(0.7):
        b = second.step(x, _like(a))[0]
        need(_like(a)([b]))
    else:
        b = second.step(x, lambda results: results[0].dtype == a.dtype)[0]
        need(b.dtype == a.dtype)
    branches = {"then_branch": first.graph([], [a]), "else_branch": second.graph([], [b])}
    if a.shapes == b.shapes:
        return g.op("If", condition, like=[g.tensor(a.dtype, a.dims)], **branches)
    need(g.opset >= 11 and not g.depth)
    either = g.op("If", condition, like=[g.tensor(a.dtype, [(1, 2, 3)] * a.rank)], **branches)
    g.results.append(either if a.rank == b.rank else _total(g, either))
    return g.op("Identity", x)


@recipe(0.7)
def torch_squeeze(g, x):
    """PyTorch's `squeeze(axis)`, which leaves an axis alone unless its length is 1."""
    axis = g.axis(x.rank)
    need(g.opset >= 11 and x.fixed(axis) == 1)
    condition, first, second = g.op("Equal", size_of(g, x, axis), g.constant([1])), g.child(), g.child()
    a, b = first.op("Squeeze", x, axes=[axis]), second.op("Identity", x)
    branches = {"then_branch": first.graph([], [a]), "else_branch": second.graph([], [b])}
    return g.op("If", condition, like=[g.tensor(a.dtype, a.dims)], **branches)


@recipe(3)
def loop(g, x):
    need(g.depth < 2)
    body, count = g.child(), g.pick(2, 3, 5)
    step, going, state = g.tensor(T.INT64, []), g.tensor(T.BOOL, []), g.tensor(x.dtype, x.dims)
    trips = g.constant(count) if g.chance(0.75) else g.op("Squeeze", size_of(g, x, g.axis(x.rank)), axes=[0])
    stops_early, grows = g.chance(0.2), g.opset >= 11 and x.rank and not g.depth and g.chance(0.12)
    more = body.op("Less", _total(body, state), body.constant(50, T.FLOAT)) if stops_early else None
    results = [more or body.op("Identity", going)]
    results.append(body.op("Concat", state, x, axis=0) if grows else body.step(state, _like(x))[0])
    like = [g.tensor(x.dtype, [(1, 2, 3), *x.dims[1:]] if grows else x.dims)]
    if not grows and not stops_early and g.chance(0.35):
        results.append(body.step(state)[0])
        length = tuple(each.item() for each in trips.values)
        like.append(g.tensor(results[-1].dtype, [length, *results[-1].dims]))
    graph = body.graph([step, going, state], results)
    for info in (graph.input[2], graph.output[1]) if grows else ():
        info.type.tensor_type.shape.dim[0].Clear()
    made = g.op("Loop", trips, g.constant(True), x, body=graph, like=like)
    if grows:
        g.results.append(made)
        return g.op("Identity", x)
    return made


@recipe(1.5)
def scan(g, x):
    need(g.depth < 2 and x.rank >= 2)
    body, axis, dims = g.child(), g.axis(x.rank), x.dims
    length = dims.pop(axis)
    state, item = g.tensor(x.dtype, dims), g.tensor(x.dtype, dims)
    total = body.op("Add", state, item)
    each = body.step(total)[0]
    return g.op(
        "Scan",
        g.op("ReduceSum", x, axes=[axis], keepdims=0),
        x,
        body=body.graph([state, item], [total, each]),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[g.pick(0, 0, 1)],
        like=[g.tensor(x.dtype, dims), g.tensor(each.dtype, [length, *each.dims])],
    )


@recipe(1)
def sequence(g, x):
    axis, dims, listed = g.axis(x.rank), x.dims, [g.tensor(x.dtype, [])]
    if g.chance(0.5):
        dims[axis] = 1
        parts = g.op("SplitToSequence", x, axis=axis, like=listed)
        return g.op("SequenceAt", parts, g.constant(g.pick(0, -1)), like=[g.tensor(x.dtype, dims)])
    parts = g.op("SequenceConstruct", x, g.step(x, _like(x))[0], like=listed)
    return g.op("ConcatFromSequence", parts, axis=0, new_axis=1, like=[g.tensor(x.dtype, [2, *dims])])


@recipe(1.5)
def function(g, x):
    need(g.opset >= 15 and not g.depth)
    body, known, inputs = g.child(), len(g.weights), len(g.inputs)
    result = body.step(body.step(x)[0])[0]
    arguments = [x.name, *(each.name for each in g.inputs[inputs:])]
    constants = [helper.make_node("Constant", [], [each.name], value=each) for each in g.weights[known:]]
    del g.weights[known:]
    name, imports = f"Block{next(g.counter)}", [helper.make_opsetid("", g.opset)]
    g.functions.append(
        helper.make_function("local", name, arguments, [result.name], constants + body.nodes, imports)
    )
    made = g.tensor(result.dtype, result.dims)
    g.nodes.append(helper.make_node(name, arguments, [made.name], name=name, domain="local"))
    return made

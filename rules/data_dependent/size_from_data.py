from collections.abc import Iterator
from dataclasses import dataclass

from onnxdoctor.rule_api import (
    Context,
    DataType,
    Declined,
    Evidence,
    Node,
    Problem,
    Severity,
    Value,
    is_static,
    model_rule,
    op_id,
    rejected,
    walk,
)

_INTEGERS = (DataType.INT32, DataType.INT64)
_PLAIN = """Add Cast Concat Div Flatten Gather Identity Max Min Mul ReduceMax ReduceMin ReduceProd ReduceSum
    Reshape Slice Squeeze Sub Unsqueeze"""
_ON_THE_HOST = f"""{_PLAIN} Abs And CastLike Ceil Clip Cos Dropout Elu Equal Erf Exp Expand Floor
    GatherElements GatherND Gelu Gemm Greater GreaterOrEqual HardSigmoid IsNaN LeakyRelu Less LessOrEqual Log
    MatMul Mean Mod Neg Not Or Pad Pow Reciprocal ReduceL2 ReduceMean Relu Round Sigmoid Sign Sin Softplus
    Split Sqrt Sum Tanh Tile Transpose Trilu Where Xor"""
_RECURRENT = ("GRU", "LSTM", "RNN", "com.microsoft::DynamicQuantizeLSTM")
_SPLIT = (
    "Cut the model in two at that tensor: the first engine returns the size, and the second takes it as "
    "an int64 input, with a range in its profile. Or export with a fixed largest size and a mask."
)


@dataclass(frozen=True)
class Sized:
    """A node whose output is as large as some data says."""

    node: Node
    operand: Value
    source: Value
    """An input of the model that the data comes from."""


@model_rule(
    "size-from-data",
    fallback=True,
    explains=[
        r"is a shape tensor and must have type Int32",
        r"network input that is shape tensor must have type Int32",
        r"Assertion !isInFlight\(",
        r"Resize shape dims should be non-negative",
        r"insert_point is not in bb",
    ],
)
def size_from_data(context: Context) -> Iterator[Problem]:
    """The size of a tensor is computed from data, in a way that the target refuses.

    Speech models predict how long the audio will be and make a Range of that
    length. Others take a scale factor as a float input. TensorRT calls all that a
    size is computed from a shape tensor, and an input that is one must be int32 or
    int64: "Network input scales is a shape tensor and must have type Int32".

    Before 8.5 no size may come from float data. TensorRT-RTX works backwards from
    the size through arithmetic, activations, reductions and MatMul, and refuses a
    float or boolean input of fixed shape that it reaches. If a convolution, Softmax,
    CumSum, TopK or a dynamic input ends that search, the model builds, unless the
    length goes through a recurrent layer and then a Resize. For classic releases
    from 8.5 the extent of the search is not known, and doubtful cases are warnings.

    No rewrite keeps the interface. Make the input a constant, or an integer size.
    Otherwise cut the model in two at the tensor that the finding names: the first
    engine returns the size, and the second takes it as an int64 input.
    """
    target = context.target
    evidence: Evidence = "measured" if target.product == "rtx" else "source"
    if target.within("..8.4"):
        for sized in context.shared(sized_by_data):
            message = f"{target} cannot take the size of a {sized.node.op_type} from data"
            yield _problem(sized, message, f"Sizes from data arrive in 8.5. {_SPLIT}", "error", evidence)
        return
    direct = context.shared(reached_directly)
    certain = direct if target.product == "rtx" else _reached(context, _PLAIN)
    for node, sized in direct.items():
        yield _problem(
            sized,
            f"the size of a {node.op_type} is computed from an input that is not an integer",
            f"Make that input a constant or an int64 size, if you can. Otherwise: {_SPLIT}",
            "error" if node in certain else "warning",
            evidence,
        )
    if target.product == "rtx" and context.shared(sized_by_data):
        fragile = _before_recurrence_and_resize(context)
        for sized in context.shared(sized_by_data):
            if sized.node not in direct and not fragile.isdisjoint(sized.node.outputs):
                message = (
                    f"the length of a {sized.node.op_type} is computed from data, "
                    f"and {target} cannot follow it through a recurrent layer and a Resize"
                )
                yield _problem(sized, message, _SPLIT, "error", evidence)


def _problem(sized: Sized, message: str, advice: str, severity: Severity, evidence: Evidence) -> Problem:
    return rejected(
        sized.node,
        message,
        help=advice,
        fix=Declined("the graph sets no bound on this size"),
        severity=severity,
        evidence=evidence,
        detail=f"the size starts to depend on data at '{sized.operand.name}', "
        f"which comes from the input '{sized.source.name}'",
    )


def sized_by_data(context: Context) -> list[Sized]:
    """Every live node that is sized from an input which cannot itself be a shape tensor."""
    found: dict[Node, Sized] = {}
    flow = context.flow
    for source in context.inputs:
        dtype, shape = context.dtype(source), context.shape(source)
        is_data = dtype not in _INTEGERS or not is_static(shape)
        if dtype is None or not is_data or source not in flow.shape_tensors:
            continue
        for value in flow.downstream([source]) & flow.shape_tensors:
            for node, index in value.uses():
                if index in flow.shape_operands(node) and not flow.live.isdisjoint(node.outputs):
                    found.setdefault(node, Sized(node, value, source))
    return [found[node] for node in walk(context.graph) if node in found] if found else []


def reached_directly(context: Context) -> dict[Node, Sized]:
    return _reached(context, _ON_THE_HOST)


def _reached(context: Context, through: str) -> dict[Node, Sized]:
    """The nodes sized from a non-integer input of fixed shape, by way of those operators only."""
    kinds = set(through.split())
    found: dict[Node, Sized] = {}
    for source in context.inputs:
        if context.dtype(source) in (None, *_INTEGERS) or not is_static(context.shape(source)):
            continue
        seen, pending = {source}, [source]
        while pending:
            value = pending.pop()
            for node, index in value.uses() if value in context.flow.shape_tensors else ():
                if index in context.flow.shape_operands(node):
                    found.setdefault(node, Sized(node, value, source))
                elif op_id(node) in kinds and (op_id(node), index) != ("CastLike", 1):
                    pending += [each for each in node.outputs if each not in seen]
                    seen.update(node.outputs)
    return found


def _before_recurrence_and_resize(context: Context) -> set[Value]:
    found = context.flow.live
    for kinds, axis in ((("Resize", "Upsample"), -1), (_RECURRENT, 0)):
        nodes = [n for n in walk(context.graph) if op_id(n) in kinds and not found.isdisjoint(n.outputs)]
        dynamic = [x for n in nodes if (x := n.inputs[0]) and context.static_size(x, axis) is None]
        found = context.flow.upstream(dynamic, through_shapes=True)
    return found

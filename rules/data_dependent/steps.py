"""Which step follows a variable axis through which operator. Any other operator stops the rewrite."""

from onnxdoctor.rule_api import Declined, Node, op_id, subgraphs

from . import counts, indexing, layout, rowwise, sources, suppression
from .axes import selections
from .padding import Patch
from .trace import SOURCES, Step, Trace

_ELEMENTWISE = """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cast CastLike Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg
    Not Or Pow PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum
    Swish Tan Tanh ThresholdedRelu Where Xor Dropout"""
_ALONG = """AveragePool BatchNormalization Conv ConvTranspose CumSum DepthToSpace DequantizeLinear
    GlobalAveragePool GlobalMaxPool GroupNormalization Hardmax InstanceNormalization LayerNormalization
    LogSoftmax LpNormalization MaxPool Pad QuantizeLinear Resize RMSNormalization Softmax SpaceToDepth Trilu"""
_REDUCTIONS = """ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare"""
_BY_KINDS: dict[str, Step] = {
    _ELEMENTWISE: rowwise.elementwise,
    _ALONG: rowwise.along,
    _REDUCTIONS: rowwise.reduce,
    "Compress": sources.compress,
    "Concat": layout.concat,
    "ConstantOfShape Expand Tile": layout.expand,
    "Einsum Gemm MatMul": rowwise.contract,
    "Flatten Reshape Squeeze Unsqueeze": layout.reshape,
    "Gather GatherND": indexing.gather,
    "GatherElements": indexing.gather_elements,
    "GridSample RoiAlign": rowwise.sample,
    "NonMaxSuppression": suppression.non_max_suppression,
    "NonZero": sources.non_zero,
    "Range": layout.arange,
    "Scatter ScatterElements": indexing.scatter_elements,
    "ScatterND": indexing.scatter_nd,
    "Shape Size": counts.length,
    "Slice": layout.cut,
    "Split": layout.split,
    "TopK": rowwise.top_k,
    "Transpose": layout.transpose,
}
_STEPS = {kind: step for kinds, step in _BY_KINDS.items() for kind in kinds.split()}


def step(trace: Trace, node: Node) -> Patch | None:
    kind = op_id(node)
    counts.name_unknown_entries(trace, node)
    trace.facts.infer(node)
    if subgraphs(node):
        raise Declined("takes the entries, or their number, into a subgraph")
    if node in trace.facts.conflicts:
        raise Declined("is not valid ONNX")
    sizes = trace.context.flow.shape_operands(node)
    is_sized = any(value in trace.counted for value in sizes.values())
    reads_count = any(v in trace.counted for index, v in enumerate(node.inputs) if index not in sizes)
    if kind in ("Shape", "Size"):
        return _STEPS[kind](trace, node)
    if not (is_sized or kind in SOURCES or any(map(trace.axes, node.inputs))):
        if reads_count:
            return counts.arithmetic(trace, node)
        if kind not in _STEPS:
            return None  # it reads indices, of which there is a fixed number
    if kind not in _STEPS:
        raise Declined("is not known to treat each entry by itself")
    patch = _STEPS[kind](trace, node)
    for result in node.outputs:
        varying = [trace.axis(dim) for dim in trace.facts.shape(result) or () if trace.varies(dim)]
        for axis in varying if len(varying) > 1 else ():
            for each in selections(axis):
                each.paired = True
    return patch or ((lambda pad: pad.copy(node)) if reads_count else None)

from collections.abc import Iterator

from onnxdoctor.rule_api import Context, DataType, Node, Problem, rejected, rule, wrong_result

from ..types.kinds import evidence
from .chains import QDQ_OPS, cure
from .faults import Fault, code_type, faults

_SYMMETRIC = (
    "For INT8 speed, quantise again for TensorRT: int8, symmetric activations and weights, and no "
    "quantised bias. No upgrade cures this."
)


@rule(
    "quantized-bias",
    ops=QDQ_OPS,
    explains=[
        r"input has type Int32 but must have type FP8",
        r"IDequantizeLayer can only run in .*precision|DequantizeLayer.*isQuantized\(",
        r"only activation types allowed as input to this layer",
    ],
)
def quantized_bias(node: Node, context: Context) -> Iterator[Problem]:
    """A DequantizeLinear reads int32, as onnxruntime's quantiser stores every bias.

    TensorRT dequantises only 8 and 4 bits, and wants a bias in float: it quantises
    that itself. The parser says "input has type Int32 but must have type FP8, FP4,
    Int4, Int8, or UInt8".

    The fix stores `bias * scale` as a float constant of the same size. The results
    are the same, and the model stays INT8.
    """
    advice = "onnxruntime's quantiser stores biases so, unless QuantizeBias is False. No upgrade cures this."
    yield from _report(node, context, "bias", advice)


@rule(
    "quantization-zero-point",
    ops=QDQ_OPS,
    explains=[
        r"shiftIsAllZeros|only supports symmetric quantization|Non-zero zero point is not supported",
        r"`zero_point` which is not an initializer",
        r"requires (exactly |at least )?3 inputs.*QuantizeLinear",
        r"requires 3 inputs for the DequantizeLinear|must contains? all zeros",
        r"output type UInt8 must be same as inferred output type Int8",
    ],
)
def quantization_zero_point(node: Node, context: Context) -> Iterator[Problem]:
    """A zero point is not a stored 0: TensorRT's quantisation is symmetric.

    onnxruntime and PyTorch quantise activations asymmetrically by default. The parser
    stops with "TensorRT only supports symmetric quantization" or "Non-zero zero point
    is not supported"; the flag that the latter suggests is for the DLA only. Up to
    8.6 the zero point may not be left out, and it may never depend on an input.

    uint8 with a zero point of 128 is int8 with 0, and there the fix keeps INT8, as
    it does for weights that still fit once centred. Elsewhere it spells the rounding
    out in float32, which gives the same numbers without INT8's speed:

        code = Clip(Round(x / scale) + zero)        x = (code - zero) * scale

    The fix never chooses new, symmetric scales. That changes results, and loses every
    Relu that the quantiser has folded into a range. Quantise the float model again.
    """
    yield from _report(node, context, "zero", f"Most quantisers are asymmetric by default. {_SYMMETRIC}")


@rule(
    "quantization-type",
    ops=QDQ_OPS,
    explains=[
        r"quantizeLinear \(checkNotInvalidType\)|QuantizeLinear \(checkNotInvalidType\)",
        r"TensorRT only allows FP8|output_dtype specifies an (unsupported|invalid) data type",
        r"QuantizeLinear/DequantizeLinear with UINT8 zero_point",
        r"HW-specific datatypes",
        r"allows only FP8 or INT8 quantization",
    ],
)
def quantization_type(node: Node, context: Context) -> Iterator[Problem]:
    """A tensor is quantised to a type that the target does not quantise to.

    TensorRT has int8, float8e4m3fn from 9.0, int4 from 10.0 and float4e2m1 from 10.8.
    The last needs a Blackwell GPU, and gets a warning. It has no uint8, 16-bit, uint4
    or other float8 quantisation.

    TensorRT-RTX builds a uint8 QuantizeLinear whose zero point is 0, but as int8. Codes
    above 127 are then clipped, and negative values pass where a Relu had been folded
    into the range. That is reported as a wrong result.

    The fix stores weights as int8 or int4 where that is exact, and otherwise spells
    the rounding out in float32. It cannot imitate the rounding of a float8.
    """
    yield from _report(node, context, "type", _SYMMETRIC)
    is_float4 = code_type(node, context) == DataType.FLOAT4E2M1
    if is_float4 and not faults(node, context):
        yield rejected(
            node,
            "float4e2m1 builds only for a GPU of compute capability 10.0 or more",
            help="For a GPU before Blackwell, quantise to int4 or float8 instead.",
            severity="warning",
            evidence=evidence(context),
        )


@rule(
    "quantization-scale",
    ops=QDQ_OPS,
    explains=[
        r"Scale coefficients must all be positive|Dynamic shape for scale tensor",
        r"number of scales is not equal to|ScaleMode is illegal",
        r"single blocking dimension|blocking dimension must be the last|divide into whole blocks",
        r"Inferred block size is not an integer",
        r"4-bit quantization requi\w+ an even number|INT4 is not supported for tensors with an odd",
    ],
)
def quantization_scale(node: Node, context: Context) -> Iterator[Problem]:
    """The scales of a Q/DQ node, or the way they are laid over the tensor, do not suit the target.

    | What is refused | Releases |
    |---|---|
    | a scale that is not a stored constant | to 7.2 |
    | a scale of 0 or less, as for a channel of zeros | from 8.0 |
    | one scale for each index of a dynamic axis | all |
    | an omitted `axis`, which is taken for 0 | 8.0 to 10.1 |
    | blocks | to 9.3 |
    | a partial block, or blocks off the last two axes | from 10.0 |
    | 4 bits with an odd last axis | to 10.5 |
    | 4 bits with an odd number of elements | from 10.6 |

    The parser works out the size of a block from the shapes. So where the last block
    is partial and the lengths happen to divide, it builds, with the wrong blocks.

    The fix keeps INT8 where that is exact, and otherwise computes in float32.
    """
    yield from _report(
        node, context, "scale", "Quantise this tensor with other settings, or leave it in float."
    )


def _report(node: Node, context: Context, kind: str, advice: str) -> Iterator[Problem]:
    known = context.shared(_first_faults)
    if node not in known:
        known[node] = next(iter(faults(node, context)), None)
    if (fault := known[node]) is not None and fault.kind == kind:
        yield (rejected if fault.is_refused else wrong_result)(
            node,
            f"{context.target} {fault.message}",
            help=advice,
            fix=cure(node, context),
            evidence=evidence(context),
        )


def _first_faults(context: Context) -> dict[Node, Fault | None]:
    return {}

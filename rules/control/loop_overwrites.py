from onnxdoctor.rule_api import (
    Context,
    DataType,
    Node,
    Problems,
    Value,
    elements,
    made_by,
    op_id,
    rule,
    wrong_result,
)

from ..formulas.loop_starts import copied_first


@rule("loop-overwrites", ops=["Loop"], releases="loop-overwrites-start", measured=True)
def loop_overwrites(node: Node, context: Context) -> Problems:
    """A Loop overwrites the tensor from which a carried value begins, though that is read afterwards.

    TensorRT-RTX 1.4 updates a carried value in place. It makes a copy first if the value has other
    readers, but does not see those before a Reshape, a Squeeze or an Unsqueeze. One that waits for
    the loop gets the result of the last pass. That was seen in float32; a few graphs in float16 and
    int32 were right. Engines of other releases have not been run.

    The fix begins with `Max(x, x)`, which is a real copy. An Identity is not.
    """
    starts = [x for x in context.args(node).v_initial if x and _is_read_afterwards(x, node, context)]

    if starts:
        is_certain = any(context.dtype(x) == DataType.FLOAT for x in starts)
        verb = "overwrites" if is_certain else "may overwrite"
        yield wrong_result(
            node,
            f"in {context.target} this Loop {verb} a tensor that is read after it",
            help="It does so where a carried value begins as that tensor in another shape.",
            detail=", ".join(f"'{value.name}'" for value in starts),
            fix=copied_first(node, starts),
            severity="error" if is_certain else "warning",
        )


def _is_read_afterwards(start: Value, loop: Node, context: Context) -> bool:
    root = start
    while (view := made_by(root, *elements.SAME_ORDER, "Cast")) and (source := view.inputs[0]):
        if context.dtype(source) != context.dtype(start):
            break
        if len(_readers(root)) > 1:
            return False
        root = source
    if context.shape(root) == context.shape(start) or context.is_constant(root):
        return False
    after = context.flow.downstream(loop.outputs)
    readers = (node for node in _readers(root) if node.graph is loop.graph and node is not loop)
    return any(value in after for node in readers for value in node.inputs)


def _readers(value: Value) -> list[Node]:
    return [node for node in value.consumers() if op_id(node) not in ("Shape", "Size")]

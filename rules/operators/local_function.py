from collections.abc import Iterator

from onnxdoctor.rule_api import Context, Ops, Problem, model_rule, rejected, safe, wrong_result

from .plugins import is_refused_by_name
from .upgrades import evidence_for, upgrade_advice

_IMPORTED = "9.0.., rtx"


@model_rule("local-function")
def local_function(context: Context) -> Iterator[Problem]:
    """The model calls a function of its own, which the target's parser does not follow.

    Exporters write functions for modules (`export_modules_as_functions`) and for
    PyTorch operators (the first dynamo exporter). Before 9.0 the parser takes each
    call for an unknown operator and asks for a plugin. Later ones follow the call,
    unless the function has the name of a standard operator: that one is imported in
    its place. The fix puts the function's body where the call was.
    """
    target = context.target
    calls = context.calls
    taken = [call for call in calls if call.node.op_type in target.ops]
    refused = [
        call
        for call in calls
        if call.node.op_type not in target.ops
        and (
            is_refused_by_name(call.node.op_type, context)
            or not (target.within(_IMPORTED) or context.has_plugin(call.node))
        )
    ]

    def inline(_: Ops) -> None:
        """Inline the functions."""
        for call in (*refused, *taken):
            call.keep_expanded = True

    fix = safe(inline, whole_graph=True)
    if refused:
        later = upgrade_advice(target, lambda each: each.within(_IMPORTED))
        yield rejected(
            None,
            f"{target} does not follow calls of the model's own functions",
            help="Export without functions, or inline them. "
            + ("It refuses them for their names." if target.within(_IMPORTED) else later),
            detail=", ".join(sorted({call.node.op_type for call in refused})),
            fix=fix,
            evidence=evidence_for(target),
        )
    if taken:
        yield wrong_result(
            None,
            f"{target} takes functions of the model for the standard operators of the same name",
            help="Export without functions, or inline them.",
            detail=", ".join(sorted({call.node.op_type for call in taken})),
            fix=fix,
            severity="warning",
            evidence=evidence_for(target),
        )

"""Run models on the CPU. These functions run in the child process."""

import os
import warnings
from pathlib import Path
from typing import Any

os.environ.setdefault("ALLOW_RELEASED_ONNX_OPSET_ONLY", "0")

RUNTIME = "onnxruntime"
REFERENCE = "onnx's reference evaluator"
_open: dict[tuple[str, str], Any] = {}


def run(runner: str, path: str, feeds: dict[str, Any]) -> dict[str, Any]:
    """Outputs by name. Only the last model stays loaded, since two may not fit in memory."""
    if (runner, path) not in _open:
        close()
        _open[runner, path] = _runtime(path) if runner == RUNTIME else _reference(path)
    session = _open[runner, path]
    if runner == RUNTIME:
        inputs, outputs = ([each.name for each in io] for io in (session.get_inputs(), session.get_outputs()))
    else:
        inputs, outputs = session.input_names, session.output_names
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return dict(zip(outputs, session.run(None, {name: feeds[name] for name in inputs if name in feeds})))


def peek(path: str, feeds: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Inner tensors of the main graph, by name."""
    import onnx

    model = onnx.load(path, format="protobuf", load_external_data=False)
    listed = {each.name for each in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names) - listed)
    return run_edited(model, path, feeds, names)


def run_nudged(path: str, feeds: dict[str, Any], name: str, nudge: float, seed: int) -> dict[str, Any]:
    """One output, after the biases and scales of the main graph have moved by about that fraction."""
    import numpy as np
    import onnx

    model, rng = onnx.load(path, format="protobuf", load_external_data=False), np.random.default_rng(seed)
    for tensor in model.graph.initializer:
        if tensor.data_type == tensor.FLOAT and len(tensor.dims) == 1 and not tensor.external_data:
            array = onnx.numpy_helper.to_array(tensor)
            moved = array * (1 + nudge * rng.standard_normal(array.shape) * (array != np.rint(array)))
            tensor.CopyFrom(onnx.numpy_helper.from_array(moved.astype(np.float32), tensor.name))
    return run_edited(model, path, feeds, [name])


def run_edited(model: Any, path: str, feeds: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Run a changed copy of the model at `path`, whose external data it shares."""
    close()
    session = _runtime(path, model.SerializeToString())
    given = {each.name: feeds[each.name] for each in session.get_inputs() if each.name in feeds}
    return dict(zip(names, session.run(names, given)))


def close() -> None:
    _open.clear()


def _runtime(path: str, edited: bytes | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its optimizer has changed results, and would re-fuse the very nodes that a fix has unfused.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_prepacking", "1")
    if edited:
        folder = str(Path(path).absolute().parent)
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # the file's, where it can
    return onnxruntime.InferenceSession(edited or path, options, providers=["CPUExecutionProvider"])


def _reference(path: str) -> Any:
    import onnx
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(onnx.load(path, format="protobuf"))

import pickle
import resource
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from models import CLEAN, HEADER, WEIGHTED

import onnxdoctor
from onnxdoctor.testing import load


def edited(change, text=CLEAN):
    model = load(text)
    change(model)
    return model.SerializeToString()


def parsed(body, signature="(float[4] x) => (float[4] y)", more=""):
    return load(f"{HEADER} g {signature} {{ {body} }} {more}").SerializeToString()


def function(name, body):
    return f'<domain: "local", opset_import: ["": 17, "local": 1]> {name} (a) => (b) {{ {body} }}\n'


def add_sparse(model):
    parts = (onnx.numpy_helper.from_array(np.ones(1, kind), "s") for kind in (np.float32, np.int64))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [4]))


def add_map(model):
    scores = onnx.helper.make_map_type_proto(onnx.TensorProto.INT64, model.graph.output[0].type)
    model.graph.output[0].type.CopyFrom(onnx.helper.make_sequence_type_proto(scores))


def add_weight(**fields):
    return lambda model: model.graph.initializer.add(name="w", data_type=1, **fields)


def nest(model):
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=5).g
    graph.name = "innermost"


DOUBLING = "".join(function(f"F{n}", f"c = local.F{n + 1}(a) b = local.F{n + 1}(c)") for n in range(40))
FILES = {
    "empty": (b"", "is empty"),
    "truncated": (load(WEIGHTED).SerializeToString()[:9000], "truncated"),
    "random": (np.random.default_rng(0).bytes(5000), "not an ONNX model"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "html": (b"\n<!DOCTYPE html><html><body>Sign in</body></html>", "HTML page"),
    "old_checkpoint": (pickle.dumps({"weight": [1.0]}, protocol=2), "PyTorch checkpoint"),
    "cycle": (parsed("a = Add(x, y) y = Relu(a)"), "cycle"),
    "undefined": (parsed("y = Add(x, ghost)"), "'ghost', which is not defined"),
    "undefined_output": (parsed("a = Relu(x)"), "'y' is not defined"),
    "duplicate": (parsed("y = Relu(x) y = Neg(x)"), "'y' is defined twice"),
    "duplicate_input": (parsed("y = Relu(x)", "(float x, float x) => (float y)"), "'x' is defined twice"),
    "no_opset": (edited(lambda model: model.ClearField("opset_import")), "no opset"),
    "sparse": (edited(add_sparse), "dense"),
    "map": (edited(add_map), "zipmap"),
    "recursion": (parsed("y = local.F(x)", more=function("F", "b = local.F(a)")), "calls itself"),
    "doubling_calls": (parsed("y = local.F0(x)", more=DOUBLING), "limit"),
    "nesting": (edited(nest), "nested more than"),
    "short_tensor": (edited(add_weight(dims=[2**40], raw_data=bytes(8))), "'w'"),
    "short_weight": (edited(add_weight(dims=[2**40], raw_data=bytes(8192))), "do not fit"),
    "data_in_an_empty_tensor": (edited(add_weight(dims=[0, 2], float_data=[1, 2])), "do not fit"),
    "untyped_attribute": (edited(lambda m: m.graph.node[0].attribute.add(name="alpha")), "alpha"),
    "reference_outside_a_function": (
        edited(lambda m: m.graph.node[0].attribute.add(name="alpha", type=1, ref_attr_name="a")),
        "alpha",
    ),
    "negative_size": (edited(add_weight(dims=[-3])), "'w'"),
    "no_operand": (parsed("y = Conv()"), "invalid-node"),
    "not_utf8": (
        edited(lambda m: setattr(m.graph.node[0], "name", "NAME")).replace(b"NAME", b"\xb5\xc4\xff."),
        "UTF-8",
    ),
}


def assert_explained(cli, said):
    for command in ("check", "fix", "build"):
        outcome = cli(command, "model.onnx")
        assert outcome.status != 0
        assert said in outcome.flat


@pytest.mark.parametrize("name", FILES)
def test_the_cause_is_named(cli, tmp_path, name):
    (tmp_path / "model.onnx").write_bytes(FILES[name][0])
    assert_explained(cli, FILES[name][1])
    assert len(list(tmp_path.iterdir())) == 1


def test_a_checkpoint_an_engine_and_an_ort_file_are_recognised(cli, tmp_path):
    path = tmp_path / "model.onnx"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    assert_explained(cli, "PyTorch checkpoint")
    assert onnxdoctor.build(load(CLEAN), save_engine=path).ok
    assert_explained(cli, "a TensorRT engine")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(load(CLEAN).SerializeToString(), options)
    (tmp_path / "model.ort").replace(path)
    assert_explained(cli, "ORT-format")


def test_a_missing_file(cli):
    assert_explained(cli, "No such file")


@pytest.mark.parametrize("part", ["IR version", "opset"])
def test_a_version_from_the_future_is_named(cli, tmp_path, part):
    def advance(model):
        model.opset_import[0].version, model.ir_version = (99, 8) if part == "opset" else (17, 99)

    (tmp_path / "model.onnx").write_bytes(edited(advance))
    assert f"{part} 99" in cli("check").flat


@pytest.fixture
def external(save):
    """Save a model whose weights are said to be at `location`. They really are in model/weights."""

    def write(location="weights"):
        path = save(WEIGHTED, "model/model.onnx", save_as_external_data=True, location="weights")
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        return path

    return write


@pytest.mark.parametrize("fault", ["missing", "too short"])
def test_external_data_that_is_not_all_there(cli, external, monkeypatch, fault):
    weights = external().with_name("weights")
    weights.unlink() if fault == "missing" else weights.write_bytes(bytes(100))
    monkeypatch.chdir(weights.parent)
    assert_explained(cli, f"which is {fault}")


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_external_data_outside_the_folder_is_never_read(cli, external, tmp_path, monkeypatch, route):
    private = tmp_path / "private"
    weights = external(
        {"parent": "../private", "absolute": str(private), "link": "weights"}[route]
    ).with_name("weights")
    weights.replace(private)
    weights.symlink_to(private)
    monkeypatch.chdir(weights.parent)
    assert_explained(cli, "outside the model's folder")
    assert sorted(path.name for path in weights.parent.iterdir()) == ["model.onnx", "weights"]


def test_a_hugging_face_cache_works(external, tmp_path):
    saved, blobs, snapshot = external(), tmp_path / "blobs", tmp_path / "snapshots/abc/onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for name, digest in (("model.onnx", "f00"), ("weights", "ba4")):
        saved.with_name(name).replace(blobs / digest)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    result = onnxdoctor.fix(snapshot / "model.onnx", tmp_path / "out.onnx")
    assert result.comparison.ok and result.build.ok
    assert onnxdoctor.compare(snapshot / "model.onnx", result.output).ok


BOMBS = {
    "constant": """big = ConstantOfShape <value = int64[1] {1}> (huge)
        total = ReduceMax <keepdims = 1> (big) to = Reshape(total, one) y = Expand(x, to)""",
    "mask": """big = ConstantOfShape <value = bool[1] {1}> (huge)
        where = NonZero(big) to = Shape(where) y = Expand(x, to)""",
    "range": "many = Range(zero, trillion, step) axes = Slice(many, one, two) y = Unsqueeze(x, axes)",
    "loop": """y = Loop (trillion, "", x) <body = b (int64 i, bool go, float[?] v) => (bool on, float[?] w) {
        on = Identity(go) w = Concat <axis = 0> (v, v) }>""",
    "rank": "to = ConstantOfShape <value = int64[1] {1}> (long) y = Reshape(x, to)",
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_tiny_file_does_not_fold_to_terabytes(tmp_path, name):
    constants = """<int64[2] huge = {1000000, 1000000}, int64[1] one = {1}, int64[1] two = {2},
        int64 zero = {0}, int64 step = {1}, int64 trillion = {1000000000000},
        int64[1] long = {1000000000000}>"""
    (tmp_path / "model.onnx").write_bytes(parsed(BOMBS[name], f"(float[1] x) => (float[?] y) {constants}"))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "onnxdoctor", "fix", "--target", "8.0", "--no-build", "--unsafe"]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    assert "Traceback" not in done.stderr
    assert "rule-crashed" not in done.stdout


def test_a_graph_far_deeper_than_the_stack():
    count = 3 * sys.getrecursionlimit()
    chain = " ".join(f"s{n + 1} = Abs(s{n}) v{n + 1} = Neg(v{n})" for n in range(count))
    signature = "(float[4] v0) => (float[1, 1] y) <float[2] s0 = {2, 2}>"
    tail = f"to = Cast <to = 7> (s{count}) square = Reshape(v{count}, to) y = ReduceLogSumExp(square)"
    result = onnxdoctor.fix(
        onnx.load_from_string(parsed(f"{chain} {tail}", signature)), target="10.3", build=False
    )
    assert result.ok and result.comparison.ok

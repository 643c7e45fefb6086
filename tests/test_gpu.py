"""Engines on a real GPU. Without one that the installed TensorRT supports, these skip."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import RANKED, WEIGHTED
from onnx.numpy_helper import to_array

import onnxdoctor
from onnxdoctor.runtime.tensorrt.device import run_engine
from onnxdoctor.targets.installed import installed_builders
from onnxdoctor.testing import load

HEAD = '<ir_version: 10, opset_import: ["": 20]>'
RELU = HEAD + "g (float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }"
BURIED = {
    "gridsample-mode": '[culprit] bad = GridSample <mode = "linear"> (good, grid)',
    "trilu-default": "[culprit] bad = Trilu(good)",
}


def buried(node, activation="Sigmoid"):
    """One node between two stacks of ten residual blocks, 61 nodes in all."""

    def stack(source, result, stem):
        names = [source, *(f"{stem}{n}" for n in range(9)), result]
        return "\n".join(
            f"{y}_c = Conv <pads = [1, 1, 1, 1]> ({x}, W) {y}_t = {activation}({y}_c) {y} = Add({x}, {y}_t)"
            for x, y in itertools.pairwise(names)
        )

    inputs = "float[n, 8, 12, 12] x, float[n, 12, 12, 2] grid, float[8, 8, 3, 3] W"
    body = "\n".join((stack("x", "good", "a"), node, stack("bad", "y", "b")))
    return load(f"{HEAD} g ({inputs}) => (float[n, 8, 12, 12] y) {{ {body} }}", ["W"])


def engine_of(model, folder, **options):
    assert onnxdoctor.build(model, save_engine=folder / "engine", **options).ok
    return lambda **feeds: run_engine(installed_builders()[0], folder / "engine", feeds, 60)


def test_without_a_gpu_nothing_claims_to_have_run(save):
    def command(word):
        words = [sys.executable, "-m", "onnxdoctor", word, save(RELU)]
        done = subprocess.run(
            words, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        )
        return done.returncode, " ".join(done.stdout.split())

    status, said = command("compare")
    assert (status, "this machine has no NVIDIA GPU" in said) == (2, True)
    status, said = command("build")
    assert (status, "The engine was not run: this machine has no NVIDIA GPU" in said) == (0, True)


@pytest.mark.gpu
def test_fixed_attention_at_three_sizes(target, save, cli):
    fixed = onnxdoctor.fix(save("unfuse-mha/packed_qkv"), target=target)
    assert fixed.ok
    assert fixed.build.comparison.status == "same"
    outcome = cli("compare", fixed.output, "--format", "json")
    comparison = outcome.models[0]["comparison"]
    assert (outcome.status, comparison["status"]) == (0, "same")
    assert len({str(shapes) for shapes in comparison["samples"]}) == 3


@pytest.mark.gpu
@pytest.mark.parametrize("rule", BURIED)
def test_a_buried_fault_is_named_and_cured(target, rule):
    model, options = buried(BURIED[rule]), {"target": target, "dims": ["n=1:2:5"]}
    if rule not in {finding.rule for finding in onnxdoctor.check(model, **options).findings}:
        pytest.skip(f"{target} has not got this fault")
    result = onnxdoctor.compare(model, **options)
    assert (result.status, result.node, result.rule) == ("different", "culprit", rule)
    assert not onnxdoctor.build(model, **options).ok
    cured = onnxdoctor.fix(model, **options).build.comparison
    assert cured.status == "same"
    assert [shapes["x"][0] for shapes in cured.samples] == [2, 1, 5]


@pytest.mark.gpu
def test_a_model_that_magnifies_tf32_is_not_blamed_and_hides_no_fault(target):
    options = {"target": target, "dims": ["n=1:2:5"]}
    result = onnxdoctor.compare(buried("bad = Identity(good)", "Tanh"), **options)
    assert result.status == "same" or (result.status, "TF32" in result.detail) == ("not compared", True)
    if target == "rtx-1.4":
        assert onnxdoctor.compare(buried(BURIED["trilu-default"], "Tanh"), **options).node == "culprit"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "fixture",
    [
        "if-varying-size/by_data",
        "infinite-condition/anything_left",
        "infinite-condition/until_all_are_struck",
        "int4-float32-product/blocks",
        "int8-mixed-product/first_factor",
        "int8-mixed-product/ten_classes",
        "loop-overruns/after_top_k",
        "loop-overruns/never_false",
        "loop-overwrites/reshaped",
        "missing-plugin/efficient_nms",
        "packed-weights/four_bits",
        "size-factor-digits/resize",
        "size-factor-digits/third",
        "tiny-recurrence/gru",
        "tiny-recurrence/lstm",
        "unfuse-skip-layer-norm/as_layer_norm",
    ],
)
def test_a_fixed_engine_starts_runs_and_agrees(target, save, fixture):
    result = onnxdoctor.fix(save(fixture), target=target, timeout=60)
    assert (result.ok, result.build.comparison.status) == (True, "same")


@pytest.mark.gpu
@pytest.mark.parametrize("comparison", ["Greater", "Equal"])
def test_a_condition_decides_as_it_did_with_the_infinity(target, comparison, tmp_path):
    model = load(
        HEAD
        + f"""g (float[1] x, float[3] v) => (float[3] y) <float c = {{-inf}}> {{
            top = ReduceMax <keepdims = 0> (x)
            flag = {comparison} (top, c)
            y = If (flag) <then_branch = t () => (float[3] a) {{ a = Abs (v) }},
                           else_branch = e () => (float[3] b) {{ b = Neg (v) }}>
        }}"""
    )
    engine = engine_of(onnxdoctor.fix(model, target=target, build=False).model, tmp_path)
    for number in (-np.inf, np.finfo(np.float32).min, 0, np.inf):
        y = engine(x=np.float32([number]), v=np.ones(3, np.float32))["y"]
        assert (y[0] > 0) == ((number == -np.inf) == (comparison == "Equal"))


@pytest.mark.gpu
def test_a_fixed_stft_keeps_its_quiet_bins(target, save, tmp_path):
    model = onnx.load(save("stft-rounding/short_frames"))
    (window,) = (to_array(each) for each in model.graph.initializer if each.name == "window")
    x = np.sin(np.arange(200, dtype=np.float32))
    exact = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 20)[::5] * window.astype(float))
    fixed = onnxdoctor.fix(model, target=target, build=False).model
    y = engine_of(fixed, tmp_path, dims="n=1")(x=x.reshape(1, -1, 1))["y"][0]
    assert abs(y[..., 0] + 1j * y[..., 1] - exact).max() < 1e-5 * abs(exact).max()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "fixture",
    [
        "clip-missing-min/clamp_max",
        "int8-mixed-product/aligned",
        "int8-mixed-product/second_factor",
        "loop-overwrites/reshaped",
        "loop-overwrites/same_shape",
        "loop-restarts/after_top_k",
        "loop-restarts/for_loop",
        "size-factor-digits/few_digits",
        "size-factor-digits/resize_of_a_fixed_size",
        "unfuse-simplified-layer-norm/llama",
    ],
)
def test_a_fault_is_there_exactly_where_check_foresees_it(target, save, fixture):
    path = save(fixture)
    foreseen = [finding.rule for finding in onnxdoctor.check(path, target=target).errors]
    assert onnxdoctor.compare(path).rule == (foreseen[0] if foreseen else None)
    assert onnxdoctor.compare(onnxdoctor.fix(path, build=False).output or path).ok


@pytest.mark.gpu
def test_a_fault_without_a_rule_is_tried_by_itself(target, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.full((2, 64), 300))
    model = load(
        HEAD + "g (float16[2, 64] x) => (float16[1, 1] y) { a = Abs(x) [norm] b = ReduceL2(a) y = Neg(b) }"
    )
    result = onnxdoctor.compare(model, inputs=tmp_path / "inputs.npz")
    assert (result.status, result.node, result.rule) == ("different", "norm", None)
    assert "by itself too" in result.detail


@pytest.mark.gpu
def test_rounding_that_flips_a_step_is_no_mismatch(target):
    model = load(
        HEAD
        + "g (float[256, 512] x, float[512, 256] W) => (float[256, 256] y) { p = MatMul(x, W) y = Round(p) }",
        ["W"],
    )
    result = onnxdoctor.compare(model)
    assert result.status == "same" or (result.status, result.node) == ("not compared", "y")


@pytest.mark.gpu
def test_the_order_of_an_unsorted_top_k_is_free(target):
    model = load(
        HEAD
        + """g (float[n, 900] x) => (float[n, 300] v, int64[n, 300] i) <int64[1] k = {300}> {
            whole = Round(x)
            v, i = TopK <sorted = 0> (whole, k)
        }"""
    )
    assert onnxdoctor.compare(model).status == "same"


@pytest.mark.gpu
def test_an_output_whose_size_is_known_only_after_the_run(target):
    model = load(
        HEAD
        + """g (float[9] x, int64[1] end) => (float[n] y) <int64[1] zero = {0}> { y = Slice(x, zero, end) }"""
    )
    result = onnxdoctor.compare(model, min_shapes="end:1", opt_shapes="end:4", max_shapes="end:9")
    assert (result.status, len(result.samples)) == ("same", 3)


@pytest.mark.gpu
@pytest.mark.parametrize("draw", ["RandomNormalLike", "RandomUniformLike <low = 2.0, high = 5.0>"])
def test_random_numbers_are_held_in_a_second_engine(target, draw):
    model = load(HEAD + f"g (float[n] x) => (float[n] y) {{ r = {draw} (x) y = Add(x, r) }}")
    result = onnxdoctor.compare(model)
    assert (result.status, "random numbers are constants" in result.detail) == ("same", True)


@pytest.mark.gpu
def test_an_output_that_is_always_empty_needs_no_other_sample(target):
    model = load(
        HEAD
        + """g (float[n] x) => (float[n] y, float[0] none) <int64[1] zero = {0}> {
            y = Abs(x)
            none = ConstantOfShape(zero)
        }"""
    )
    assert onnxdoctor.compare(model).status == "same"


@pytest.mark.gpu
def test_a_ranking_that_rounding_decides_is_checked_layer_by_layer(target):
    result = onnxdoctor.compare(load(RANKED, ["W"]))
    assert (result.status, "inner tensors" in result.detail) == ("same", True), result.detail


@pytest.mark.gpu
def test_an_engine_that_does_not_start_is_traced_to_its_node(target, save):
    path = save("infinite-condition/anything_left")
    if not onnxdoctor.check(path, target=target).errors:
        pytest.skip(f"{target} has not got this fault")
    result = onnxdoctor.compare(path)
    assert (result.status, "fails" in result.detail, bool(result.node)) == ("different", True, True), result


@pytest.mark.gpu
def test_a_refused_model_fails(target, save, cli):
    assert cli("compare", save("unsupported-op/custom")).status == 1


@pytest.mark.gpu
def test_the_manuals_output_allocator(target, tmp_path):
    page = (Path(__file__).parents[1] / "docs/variable-size-outputs.md").read_text()
    model = load(
        HEAD
        + """g (float[9] x, int64[1] end) => (float[n] y) <int64[1] zero = {0}> { y = Slice(x, zero, end) }"""
    )
    sizes = {"min_shapes": "end:1", "opt_shapes": "end:4", "max_shapes": "end:9"}
    assert onnxdoctor.build(model, save_engine=tmp_path / "engine", **sizes).ok
    driver = f"""
import sys, {installed_builders()[0].module} as trt
from polygraphy.cuda import Stream
runtime = trt.Runtime(trt.Logger())
engine = runtime.deserialize_cuda_engine(open(sys.argv[1], "rb").read())
context, end = engine.create_execution_context(), np.array([3])
x = DeviceArray((9,), np.float32).copy_from(np.arange(9, dtype=np.float32))
context.set_tensor_address("x", x.ptr)
context.set_tensor_address("end", end.ctypes.data)
print(run(trt, context, Stream(), "y").tolist())
"""
    code = re.search(r"```python\n(# needs a GPU.*?)```", page, re.S)[1] + driver
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "engine"], capture_output=True, text=True)
    assert "[0.0, 1.0, 2.0]" in done.stdout, done.stdout + done.stderr


@pytest.mark.gpu
def test_optimize_and_build_time_the_engine(target, save, cli):
    path = save(WEIGHTED)
    result = onnxdoctor.optimize(path, dims={"n": (8, 256, 512)})
    assert result.ok and result.build.comparison.ok
    timing = result.build.timing
    assert timing.shapes == {"x": (1, 256, 64)} and timing.milliseconds > 0 and result.before
    assert "project" in {node for layer in timing.layers for node in layer.nodes}
    assert [each.outcome for each in result.candidates].count("kept") == 1
    assert re.search(r"timed [\d.]+ ms .* slowest", cli("build", result.output).flat)

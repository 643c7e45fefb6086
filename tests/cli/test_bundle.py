"""`bundle`: its folder, used as on a device that has no onnxdoctor."""

import hashlib
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from models import CLEAN, CUSTOM, HEADER, ODD_NAMES, PICKS, SPEECH, WEIGHTED, oddly_named
from onnxruntime.quantization import quantize_dynamic

import onnxdoctor
from onnxdoctor.standalone.run import save as save_arrays
from onnxdoctor.standalone.verify import error
from onnxdoctor.testing import load

OPTIONS = {"target": "rtx-1.7", "dims": {"n": (1, 4, 12)}, "config": False}
WITHOUT_US = (
    "import runpy, sys; sys.modules['onnxdoctor'] = None; sys.argv.pop(0); sys.path[0] = sys.argv[0][:-6]; "
)


def run(folder, *words):
    code = WITHOUT_US + "runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", code, folder / "run.py", "--on", "onnxruntime", *words]
    return subprocess.run(command, capture_output=True, text=True)


def results(folder, feeds):
    save_arrays(folder.with_name("in.npz"), feeds)
    done = run(folder, "--inputs", folder.with_name("in.npz"), "--outputs", folder.with_name("out.npz"))
    assert done.returncode == 0, done.stderr
    return dict(np.load(folder.with_name("out.npz")))


def assert_same(path, folder, feeds, tolerance=1e-5):
    session, found = onnxruntime.InferenceSession(path), results(folder, feeds)
    assert found.keys() == {each.name for each in session.get_outputs()}
    for output, expected in zip(session.get_outputs(), session.run(None, feeds)):
        assert (found[output.name].shape, found[output.name].dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found[output.name], expected, atol=tolerance)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def change_a_weight(folder, file, *, hide):
    """With `hide`, the checksum follows, so that only the numbers can tell."""
    model = onnx.load(folder / file)
    weight = max(model.graph.initializer, key=lambda each: each.ByteSize())
    array = onnx.numpy_helper.to_array(weight).copy()
    array.flat[3] += 2
    weight.CopyFrom(onnx.numpy_helper.from_array(array, weight.name))
    onnx.save(model, folder / file)
    if hide:
        record = manifest(folder)
        record["checksums"][file] = hashlib.sha256((folder / file).read_bytes()).hexdigest()
        (folder / "manifest.json").write_text(json.dumps(record))


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 8), np.float32)


def test_a_bundle_builds_runs_and_notices_a_changed_weight(save, tmp_path):
    path, folder = save(WEIGHTED), tmp_path / "out"
    result = onnxdoctor.bundle(path, folder, precision="fp16", **OPTIONS)
    assert (result.ok, result.samples, result.reference, result.unchecked) == (True, 3, "the original", ())
    assert {each["rule"] for each in manifest(folder)["rewrites"]} >= {"unfuse-mha", "mixed-precision"}
    assert_same(path, folder, {"x": rows(56).reshape(1, 7, 64)}, 2e-2)
    assert run(folder, "--verify").returncode == 0
    with_python = os.environ | {"PATH": os.path.dirname(sys.executable) + ":/usr/bin:/bin"}  # noqa: PTH120
    assert subprocess.run([folder / "build.sh"], env=with_python).returncode == 0
    assert (folder / "model.engine").stat().st_size > 64 * 64 * 2
    change_a_weight(folder, "model.onnx", hide=False)
    assert "FAILED: model.onnx has changed" in run(folder, "--verify").stdout
    change_a_weight(folder, "model.onnx", hide=True)
    done = run(folder, "--verify")
    assert done.returncode == 1 and "FAILED: 'y' is wrong" in done.stdout and "has changed" not in done.stdout


@pytest.mark.parametrize("from_plan", [False, True])
def test_a_model_that_must_be_split_is_chained(save, tmp_path, from_plan):
    path, folder = save(PICKS), tmp_path / "out"
    if from_plan:
        onnxdoctor.split(path, tmp_path / "parts", build=False, **OPTIONS)
        result = onnxdoctor.bundle(tmp_path / "parts/plan.json", folder, target="rtx-1.7")
    else:
        result = onnxdoctor.bundle(path, folder, precision="fp16", **OPTIONS)
    assert result.ok and [part.on for part in result.parts] == ["tensorrt", "onnxruntime", "tensorrt"]
    assert all(part.build.status == "built" for part in result.parts[::2])
    assert (result.accuracy is None) == from_plan
    assert_same(path, folder, {"x": rows(5)}, 1e-5 if from_plan else 1e-2)
    assert run(folder, "--verify").returncode == 0
    save_arrays(tmp_path / "in.npz", {"x": rows(13)})
    done = run(folder, "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "other.npz")
    assert (
        done.returncode == 2
        and "'x' is [13, 8], and 0.onnx was prepared for [1, 8] to [12, 8]" in done.stderr
    )


def test_quantised_layers_stay_on_tensorrt_when_the_model_is_split(save, tmp_path):
    quantize_dynamic(save(PICKS), path := tmp_path / "quantized.onnx")
    result = onnxdoctor.bundle(path, tmp_path / "out", precision="fp16", build=False, **OPTIONS)
    assert result.ok and result.weights_on_tensorrt == 1 and len(result.parts) == 3
    assert result.samples and run(tmp_path / "out", "--verify").returncode == 0


def test_noise_is_held_for_verifying_and_for_nothing_else(save, tmp_path):
    result = onnxdoctor.bundle(save(SPEECH), folder := tmp_path / "out", **OPTIONS)
    assert result.ok and not result.unchecked and run(folder, "--verify").returncode == 0
    feeds = {"x": np.zeros((12, 8), "f"), "speed": np.ones(1, "f")}
    assert 0.8 < results(folder, feeds)["y"].std() < 1.2
    assert np.ptp(results(folder, feeds | {"hold_noise": np.array([True])})["y"]) == 0


def test_noise_is_held_in_an_opset_that_has_no_where(save, tmp_path):
    text = """<ir_version: 8, opset_import: ["": 7]>
    g (float[n, 8] x) => (float[n, 8] y) { noise = RandomNormalLike(x)  y = Add(x, noise) }"""
    result = onnxdoctor.bundle(save(text), folder := tmp_path / "out", **OPTIONS)
    assert result.ok and not result.unchecked and run(folder, "--verify").returncode == 0


def test_a_detector_that_finds_nothing_is_verified_before_its_selection(save, tmp_path):
    path, folder, options = save("demo/detector"), tmp_path / "out", {"target": "10.3", "build": False}
    assert onnxdoctor.bundle(path, folder, **options).unchecked == ("boxes", "scores")
    change_a_weight(folder, "model.onnx", hide=True)
    assert "FAILED: 'verify_probe' is wrong" in run(folder, "--verify").stdout
    np.save(tmp_path / "image.npy", image := 5 * rows(6144).reshape(1, 3, 128, 128))
    assert not onnxdoctor.bundle(path, folder, inputs=tmp_path / "image.npy", **options).unchecked
    assert [each.name for each in onnx.load(folder / "model.onnx").graph.output] == ["boxes", "scores"]
    assert_same(path, folder, {"image": image}, 1e-3)


def test_padded_outputs_are_held_against_the_originals_entries(save, tmp_path):
    path = save("data-dependent-shape/batched_nms")
    result = onnxdoctor.bundle(path, folder := tmp_path / "out", target="rtx-1.7", unsafe=True)
    assert result.ok and len(result.parts) == 1 and result.reference == "the original"
    assert not result.unchecked and run(folder, "--verify").returncode == 0


def test_ports_that_triton_or_numpy_lack_are_adapted(save, tmp_path):
    text = f"""{HEADER} g (float[n, 8] x, float gain) => (float total, int64[m] kinds) {{
        y = Mul(x, gain)  total = ReduceSum <keepdims = 0> (y)
        best = ArgMax <axis = 1, keepdims = 0> (y)  kinds = Unique(best)
    }}"""
    options = OPTIONS | {"target": "8.6", "build": False}
    path, folder = save(text), tmp_path / "out"
    assert onnxdoctor.bundle(path, folder, triton=True, **options).ok
    served = (folder / "triton/model/config.pbtxt").read_text()
    assert '"gain" data_type: TYPE_FP32 dims: [ 1 ]' in served and "TYPE_INT64" not in served
    assert_same(path, folder, {"x": rows(6), "gain": np.array(2, "f")})
    half = f"{HEADER} g (bfloat16[n, 8] x) => (float[n, 8] y) {{ y = Cast <to = 1> (x) }}"
    assert onnxdoctor.bundle(save(half), folder, **OPTIONS).ok
    np.testing.assert_allclose(results(folder, {"x": rows(3)})["y"], rows(3), rtol=1e-2)


def builder(folder, banner):
    """A program that gives a release when asked for help, and else records its arguments."""
    (tool := folder / "tool").write_text(
        f"#!{sys.executable}\nimport json, sys\nprint({banner!r})\n"
        "if sys.argv[1:] != ['--help']: json.dump(sys.argv[1:], open('partial.engine', 'w'))"
    )
    tool.chmod(0o755)
    return os.environ | {"TRTEXEC": "./tool"}


@pytest.mark.parametrize(
    ("target", "release", "other", "words"),
    [
        ("jetpack-6.2", "100300", "101300", "--stronglyTyped --skipInference --timingCacheFile=timing.cache"),
        ("jetpack-5.1", "8502", "8601", "--fp16 --buildOnly --timingCacheFile=timing.cache"),
        ("12.4", "120400", "110100", "--skipInference --timingCacheFile=timing.cache"),
    ],
)
def test_build_sh_gives_the_releases_command_and_stops_on_another(
    save, tmp_path, target, release, other, words
):
    path, folder = save(oddly_named(ODD_NAMES[:3])), tmp_path / "o $(u) t"
    assert onnxdoctor.bundle(
        path, folder, precision="fp16", **OPTIONS | {"target": target, "build": False}
    ).ok

    def build(release):
        env = builder(tmp_path, f"&&&& RUNNING TensorRT.trtexec [TensorRT v{release}] # trtexec --help")
        return subprocess.run([folder / "build.sh"], env=env, cwd=tmp_path, capture_output=True, text=True)

    assert (done := build(other)).returncode == 2 and f"is v{other}" in done.stderr
    assert not (folder / "model.engine").exists()
    assert build(release).returncode == 0
    given = json.loads((folder / "model.engine").read_text())
    assert given[1] == f"--minShapes={ODD_NAMES[0]}:1x8,'{ODD_NAMES[1]}':1x8"
    assert [each for each in given[4:] if each != "--saveEngine=partial.engine"] == words.split()
    assert not list(tmp_path.rglob("pwned"))


def test_names_that_trtexec_cannot_take_are_built_through_python(save, tmp_path):
    path, folder = save(oddly_named(ODD_NAMES[3:])), tmp_path / "out"
    assert onnxdoctor.bundle(path, folder, **OPTIONS).ok
    assert "build_engines.py" in (script := (folder / "build.sh").read_text()) and "Shapes" not in script
    assert subprocess.run([sys.executable, folder / "build_engines.py"]).returncode == 0
    assert_same(path, folder, {ODD_NAMES[3]: rows(2), ODD_NAMES[4]: rows(2) + 1})


def test_only_an_untouched_bundle_is_replaced_and_only_by_a_good_one(cli, save, tmp_path):
    def bundle(model):
        return cli("bundle", save(model), "-o", "out", "--no-build", "-t", "10.3")

    (folder := tmp_path / "out").mkdir()
    (folder / "manifest.json").write_text('{"schema": 1}')
    assert bundle(CLEAN).status == 2 and (folder / "manifest.json").read_text() == '{"schema": 1}'
    (folder / "manifest.json").unlink()
    assert bundle(CLEAN).status == 0
    (folder / "model.engine").write_text("built there")
    before = contents(folder)
    assert bundle(CUSTOM).status == 1 and contents(folder) == before
    for name, said in (("samples/mine.npz", "has samples/mine.npz"), ("run.py", "has a changed run.py")):
        (folder / name).write_text("mine")
        assert (refused := bundle(CLEAN)).status == 2 and said in refused.flat
        assert (folder / name).read_text() == "mine"
        (folder / name).unlink()
    assert bundle(WEIGHTED).status == 0 and not (folder / "model.engine").exists()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "out"]


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        ("{", "is not a plan"),
        ('{"schema": 2}', "its schema is 2"),
        (
            '{"schema": 1, "parts": [{"file": "../m.onnx", "on": "tensorrt", "inputs": []}]}',
            "does not lie beside",
        ),
        (
            '{"schema": 1, "parts": [{"file": "model.onnx", "on": "tensorrt", "inputs": [], "outputs": []}]}',
            "has other inputs or outputs",
        ),
    ],
)
def test_a_bad_plan_gets_a_message(cli, save, tmp_path, plan, said):
    save(CLEAN)
    (tmp_path / "plan.json").write_text(plan)
    refused = cli("bundle", "plan.json", "-o", "out")
    assert refused.status == 2 and said in refused.flat and not (tmp_path / "out").exists()


def test_a_sequence_gets_a_message(cli, save):
    text = HEADER + "g (float[n] x) => (seq(float[n]) y) { y = SequenceConstruct(x, x) }"
    refused = cli("bundle", save(text), "-o", "out", "--no-build")
    assert refused.status == 2 and "'y' is not a tensor" in refused.flat


def test_a_model_for_your_plugins_is_bundled_with_them(save, tmp_path):
    (library := tmp_path / "my lib.so").write_bytes(b"Frob\0")
    options = {"target": "10.3", "build": False, "plugin_libraries": [library]}
    result = onnxdoctor.bundle(save(CUSTOM), folder := tmp_path / "out", **options)
    assert result.ok and not result.samples and (folder / "plugins/0/my lib.so").exists()
    assert "'--staticPlugins=plugins/0/my lib.so'" in (folder / "build.sh").read_text()


def test_a_private_model_stays_private(save, tmp_path):
    (path := save(WEIGHTED)).chmod(0o600)
    onnxdoctor.bundle(path, folder := tmp_path / "out", build=False, **OPTIONS)
    assert {each.stat().st_mode & 0o777 for each in (folder / "model.onnx", *folder.glob("samples/*"))} == {
        0o600
    }


def test_the_error_of_a_result():
    how, want = {"padded": False, "codes": False, "sort": None, "norm": "max"}, np.array([1, np.nan, np.inf])
    assert error(want, np.array([1.5, 7, np.inf]), 1, how) == 0.25
    for wrong in ([np.nan, 0, np.inf], [1, 0, 9], [1, 0]):
        assert error(want, np.array(wrong, float), 1, how) == np.inf
    assert error(np.array([1, 2]), np.array([2, 1]), 1, how) == 1
    assert error(np.array([1, 2]), np.array([2, 1, 0]), 1, how | {"sort": 0, "padded": True}) == 0


@pytest.mark.gpu
@pytest.mark.parametrize("model", [WEIGHTED, PICKS, SPEECH])
def test_on_a_gpu_the_engines_verify_until_a_weight_changes(tmp_path, target, model):
    folder = tmp_path / "out"
    assert onnxdoctor.bundle(load(model), folder, **OPTIONS | {"target": target}).ok
    assert (done := run(folder, "--verify", "--on", "tensorrt")).returncode == 0, done.stdout + done.stderr
    part = [each for each in manifest(folder)["parts"] if each["on"] == "tensorrt"][-1]
    change_a_weight(folder, part["file"], hide=True)
    (folder / part["engine"]).unlink()
    assert run(folder, "--verify", "--on", "tensorrt").returncode == 1


@pytest.mark.parametrize(
    ("length", "layer", "contents"),
    [("n", "Abs", []), ("6", "Softmax", []), ("6", "Abs", ["ids"])],
)
def test_without_a_build_the_profile_is_the_same(tmp_path, length, layer, contents):
    """A speech model's length follows from its tokens, which are no shape tensor for all that."""
    model = load(
        f"""# weights: table
        {HEADER} g (int64[{length}] ids, float[50] table) => (float[t] y)
        <int64 zero = {{0}}, int64 one = {{1}}, float nine = {{9}}> {{
            x = Gather(table, ids)  h = {layer}(x)  top = ReduceMax <keepdims = 0> (h)
            frames = Add(top, nine)  length = Cast <to = 7> (frames)
            steps = Range(zero, length, one)  y = Cast <to = 1> (steps)
        }}"""
    )
    options = OPTIONS if length == "n" else {"target": "rtx-1.7", "config": False}
    for build in (True, False):
        assert onnxdoctor.bundle(model, tmp_path / str(build), build=build, **options).ok
    built, unbuilt = (manifest(tmp_path / str(build))["parts"][0] for build in (True, False))
    assert (unbuilt["profile"], unbuilt["shape_inputs"]) == (built["profile"], built["shape_inputs"])
    assert built["shape_inputs"] == contents
    assert run(tmp_path / "False", "--verify").returncode == 0

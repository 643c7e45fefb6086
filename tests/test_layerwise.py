"""Judging a run by its own inner tensors. The runs here are NumPy's, with the rounding of a GPU."""

import numpy as np
import onnx
import pytest
from models import HEADER, RANKED

import onnxdoctor
from onnxdoctor.analysis.facts import Facts
from onnxdoctor.config.project import settings_for
from onnxdoctor.graph.reader import read
from onnxdoctor.graph.writer import Snapshot
from onnxdoctor.runtime.compare.noise import drawn_outputs, silence
from onnxdoctor.runtime.compare.sessions import open_session
from onnxdoctor.runtime.layerwise import Layers
from onnxdoctor.runtime.stage import stage
from onnxdoctor.testing import load

MODEL = load(RANKED, ["W"])


def tensors_of(spoilt=None, rounding=np.float16):
    """All that follows a spoilt tensor is computed from it."""

    def made(name, array):
        return np.roll(array, 1, -1) if name == spoilt else array

    x = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    (w,) = (onnx.numpy_helper.to_array(each) for each in MODEL.graph.initializer if each.name == "W")
    s = made("s", x.astype(rounding).astype("f") @ w.astype(rounding).astype("f"))
    p = made("p", s / (1 + abs(s)))
    at = made("at", np.argsort(-p, -1, kind="stable")[:, :400])
    return {"x": x, "s": s, "p": p, "at": at, "picked": made("picked", np.sin(at.astype("f")))}


def judged(tensors):
    document = read(MODEL)
    layers = Layers(document, Facts(document.model))
    assert {value.name for value in layers.exposed().outputs} == tensors.keys() - {"x"}
    with stage() as scratch:
        return layers.compare(tensors, (), settings_for(MODEL, {"config": False}), scratch)


def test_a_ranking_that_rounding_has_changed_is_right():
    assert abs(tensors_of()["picked"] - tensors_of(rounding="f")["picked"]).max() > 1
    assert judged(tensors_of()).status == "same"


@pytest.mark.parametrize(
    ("spoilt", "op"), [("s", "MatMul"), ("p", "Softsign"), ("at", "TopK"), ("picked", "Sin")]
)
def test_a_wrong_tensor_is_named(spoilt, op):
    result = judged(tensors_of(spoilt))
    assert (result.status, result.op) == ("different", op)


@pytest.mark.parametrize(
    ("draw", "number"),
    [("RandomNormalLike <mean = 1.0, scale = 8.0>", 6), ("RandomUniformLike <low = 2.0, high = 10.0>", 7)],
)
def test_silenced_noise_is_one_number(draw, number):
    document = read(load(HEADER + f"g (float[n] x) => (float[n] y) {{ y = {draw} (x) }}"))
    assert drawn_outputs(document.model.graph) == ["y"]
    silence(document.model.graph)
    assert drawn_outputs(document.model.graph) == []
    session = open_session((model := Snapshot(document).to_proto()).SerializeToString())
    assert onnxdoctor.build(model, config=False).ok
    assert session.run(None, {"x": np.zeros(3, "f")})[0].tolist() == pytest.approx([number] * 3)

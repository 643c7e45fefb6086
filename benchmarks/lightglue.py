"""kornia's LightGlue at full size, with packed fused attention: refused, fixed, built, and equal to PyTorch.

    pip install torch kornia        beside onnxdoctor[rtx], or in an environment of their own:
    python benchmarks/lightglue.py FOLDER [ONNXDOCTOR_EXECUTABLE]

The weights are random. Nine layers of self- and cross-attention are exported as 36 com.microsoft
MultiHeadAttention nodes: packed QKV for self-attention, and packed KV where two images meet.
"""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import torch
from kornia.feature import LightGlue
from kornia.feature import lightglue as layers

SIZES = ["--dim", "n0=32:256:512", "--dim", "n1=32:256:512"]
OUTPUTS = ["matches0", "scores0", "log_assignment"]


class Fused(torch.autograd.Function):
    """Takes [B, S, N, 3, H], or [B, S, N*H] and [B, L, N, 2, H]. Gives [B, S, N*H]."""

    @staticmethod
    def forward(_, heads, first, second=None):
        q, k, v = first.unbind(3) if second is None else (first.unflatten(2, (heads, -1)), *second.unbind(3))
        q, k, v = (each.transpose(1, 2) for each in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph, heads, first, second=None):
        inputs = [first] if second is None else [first, second]
        result = graph.op("com.microsoft::MultiHeadAttention", *inputs, num_heads_i=heads)
        return result.setType(first.type().with_sizes([None, None, 256]))


def self_attention(_, q, k, v, mask=None):
    packed = torch.stack([q, k, v], 3).transpose(1, 2)
    return Fused.apply(4, packed).reshape(1, -1, 4, 64).transpose(1, 2)


def cross_attention(block, x0, x1, mask=None):
    keys = [block.to_qk(x) for x in (x0, x1)]
    packed = [
        torch.stack([t.reshape(1, -1, 4, 64) for t in (k, block.to_v(x))], 3) for k, x in zip(keys, (x0, x1))
    ]
    messages = [block.to_out(Fused.apply(4, q, kv)) for q, kv in zip(keys, packed[::-1])]
    return tuple(x + block.ffn(torch.cat([x, message], -1)) for x, message in zip((x0, x1), messages))


class Dense(torch.nn.Module):
    """One entry for each keypoint, -1 for no match."""

    def __init__(self):
        super().__init__()
        self.matcher = LightGlue(
            features=None, filter_threshold=0.0, depth_confidence=-1, width_confidence=-1
        )

    def forward(self, kpts0, kpts1, desc0, desc1):
        size = torch.tensor([[640.0, 480.0]])
        images = [
            {"keypoints": k, "descriptors": d, "image_size": size}
            for k, d in ((kpts0, desc0), (kpts1, desc1))
        ]
        found = self.matcher({"image0": images[0], "image1": images[1]})
        return found["matches0"], found["matching_scores0"], found["log_assignment"]


def sample(n0, n1):
    points = {f"kpts{index}": torch.rand(1, n, 2) * 480 for index, n in enumerate((n0, n1))}
    return points | {f"desc{index}": torch.randn(1, n, 256) for index, n in enumerate((n0, n1))}


def export(model, path):
    def repeat_interleave(x, repeats, dim):  # the exporter cannot take dim=-1
        return torch.repeat_interleave(x, repeats, dim % x.ndim)

    inputs = sample(48, 40)
    with (
        mock.patch.object(layers.Attention, "forward", self_attention),
        mock.patch.object(layers.CrossBlock, "forward", cross_attention),
        mock.patch.object(torch.Tensor, "repeat_interleave", repeat_interleave),
    ):
        axes = {name: {1: f"n{name[-1]}"} for name in inputs}
        names = {"input_names": list(inputs), "output_names": OUTPUTS, "dynamic_axes": axes}
        torch.onnx.export(model, tuple(inputs.values()), path, dynamo=False, opset_version=17, **names)


@torch.no_grad()
def main(folder, executable="onnxdoctor"):
    torch.manual_seed(0)
    model, path = Dense().eval(), Path(folder) / "lightglue.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    export(model, path)
    print(
        sum(node.op_type == "MultiHeadAttention" for node in onnx.load(path).graph.node),
        "fused nodes",
        flush=True,
    )
    assert subprocess.run([executable, "build", path, *SIZES]).returncode == 1
    assert subprocess.run([executable, "fix", "--rule", "unfuse-mha", *SIZES], cwd=folder).returncode == 0
    session = onnxruntime.InferenceSession(path.with_suffix(".fixed.onnx"))
    for counts in ((32, 32), (100, 317), (512, 480)):
        inputs = sample(*counts)
        matches, _, scores = session.run(OUTPUTS, {name: each.numpy() for name, each in inputs.items()})
        expected = [each.numpy() for each in model(*inputs.values())]  # kornia's own attention
        print(
            counts,
            f"{(matches >= 0).sum()} matches, log_assignment within {abs(scores - expected[2]).max():.1e}",
        )
        np.testing.assert_array_equal(matches, expected[0])
        np.testing.assert_allclose(scores, expected[2], rtol=1e-4, atol=1e-3)


if __name__ == "__main__":
    main(*sys.argv[1:])

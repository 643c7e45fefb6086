"""Tell what a file is, when it is not an ONNX model."""

from ..errors import ModelError

_EXPORT = "Export the model to ONNX (torch.onnx.export) and check that file."
_AGAIN = "Download or export the model again."
_SIGNATURES = [
    (0, (b"version https://git-lfs",), "a Git LFS pointer", "Run `git lfs pull` to fetch the model."),
    (0, (b"PK\x03\x04",), "a zip archive, such as a PyTorch checkpoint", _EXPORT),
    (
        0,
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "a pickle, such as a PyTorch checkpoint",
        _EXPORT,
    ),
    (8, (b'{"',), "a safetensors checkpoint", _EXPORT),
    (0, (b"ftrt", b"ptrt", b"vtrt"), "a TensorRT engine", "Check the ONNX file that it was built from."),
    (4, (b"ORTM",), "an ORT-format model", "Check the ONNX file that it was converted from."),
    (4, (b"TFL3",), "a TensorFlow Lite model", "Convert it to ONNX with tf2onnx."),
    (0, (b"\x89HDF",), "an HDF5 file, such as a Keras model", "Convert it to ONNX with tf2onnx."),
    (0, (b"\x1f\x8b",), "a gzip archive", "Unpack it first."),
]


def not_a_model(head: bytes, *, truncated: bool = False) -> ModelError:
    """The error for a file that starts with `head` and does not parse."""
    if not head:
        return ModelError("the file is empty", _AGAIN)
    for offset, magic, what, remedy in _SIGNATURES:
        if head.startswith(magic, offset):
            return ModelError(f"this is {what}, not an ONNX model", remedy)
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return ModelError(
            "this is an HTML page, not an ONNX model",
            "The download saved a web page. Use the link to the raw file (on Hugging Face, /resolve/).",
        )
    if truncated and head[0] == 0x08:  # ir_version comes first
        return ModelError("the file is truncated: it ends in the middle of the model", _AGAIN)
    return ModelError("this is not an ONNX model, or it is corrupt", _AGAIN)

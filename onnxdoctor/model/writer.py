"""Write a model, streaming the weights that were never read."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import IO, cast

import onnx
import onnx_ir as ir

from ..errors import OnnxDoctorError
from . import fidelity, wire
from .atomic import atomically, sync
from .document import Document
from .structure import malformed
from .walk import graphs
from .weights import LARGE, RAW_DATA, REFERENCE, Span, StoredTensor, new_reference

PROTOBUF_LIMIT = 2**31 - 1
_ALIGNMENT = 4096


class _InMemory:
    """A weight that a fix made."""

    field = RAW_DATA

    def __init__(self, tensor: ir.TensorProtocol) -> None:
        self._tensor = tensor

    def __len__(self) -> int:
        return self._tensor.nbytes

    def chunks(self) -> Iterator[bytes]:
        yield self._tensor.tobytes()


_Weight = Span | _InMemory


class Snapshot:
    """A model as it was at one moment: `skeleton`, in which weights are references, and the weights."""

    def __init__(self, document: Document) -> None:
        self._weights: dict[str, _Weight] = {}
        self._external = bool(document.external_files)
        with contextlib.ExitStack() as restore:
            for graph in (graph for root in document.roots() for graph in graphs(root)):
                self._refer_to_weights(graph, restore)
            try:
                self.skeleton = ir.serde.serialize_model(document.model)
                fidelity.restore(self.skeleton, document.source)
            except (ir.serde.SerdeError, ValueError) as error:
                raise malformed(error) from error

    def _refer_to_weights(self, graph: ir.Graph, restore: contextlib.ExitStack) -> None:
        for value in graph.initializers.values():
            tensor = value.const_value
            if isinstance(tensor, StoredTensor):
                self._weights[os.fspath(tensor.location)] = tensor.span
            elif isinstance(tensor, ir.Tensor) and tensor.nbytes >= LARGE:
                location = new_reference()
                self._weights[location] = _InMemory(tensor)
                restore.callback(setattr, value, "const_value", tensor)
                value.const_value = ir.ExternalTensor(
                    location, None, None, tensor.dtype, shape=tensor.shape, name=value.name or ""
                )
        for attr in (attr for node in graph for attr in node.attributes.values()):
            for held in attr.value if attr.type == ir.AttributeType.TENSORS and attr.value else (attr.value,):
                if isinstance(held, StoredTensor):
                    self._weights[os.fspath(held.location)] = held.span

    def to_proto(self) -> onnx.ModelProto:
        if self._too_large():
            raise OnnxDoctorError("the model is over protobuf's 2 GB: write it to a file instead")
        return onnx.ModelProto.FromString(b"".join(_chunks(self._pieces(None))))

    def save(self, path: Path) -> list[Path]:
        """Write atomically. Returns the files written: the model, then its external data, if any."""
        try:
            if not (self._weights and (self._external or self._too_large())):
                with atomically(path) as file:
                    file.writelines(_chunks(self._pieces(None)))
                return [path]
            return [path, self._save_with_data(path)]
        except OSError as error:
            raise OnnxDoctorError(
                f"cannot write {path}: {error.strerror or error}. Nothing was changed."
            ) from error

    def _save_with_data(self, path: Path) -> Path:
        # An existing data file may be what the model being replaced reads: it must outlast the swap.
        names = (f"{path.name}{f'.{n}' if n else ''}.data" for n in range(1_000_000))
        data = next(free for name in names if not os.path.lexists(free := path.with_name(name)))
        try:
            with atomically(path) as file, atomically(data) as data_file:
                file.writelines(_chunks(self._pieces((data.name, data_file))))
                sync(file)  # the slow and fallible steps come before either file has its name
        except OSError:
            data.unlink(missing_ok=True)
            raise
        return data

    def _too_large(self) -> bool:
        return self.skeleton.ByteSize() + sum(map(len, self._weights.values())) > PROTOBUF_LIMIT

    def _pieces(self, external: tuple[str, IO[bytes]] | None) -> list[Sized]:
        data, marker = self.skeleton.SerializeToString(), REFERENCE.encode()

        def place_weight(start: int, end: int) -> list[Sized] | None:
            tensor = onnx.TensorProto.FromString(data[start:end])
            weight = self._weights.get(tensor.external_data[0].value) if tensor.external_data else None
            if weight is None:
                return None
            del tensor.external_data[:]
            if external is None or len(weight) < LARGE:
                tensor.ClearField("data_location")
                return [tensor.SerializeToString(), wire.header(weight.field, len(weight)), weight]
            name, file = external
            file.write(bytes(-file.tell() % _ALIGNMENT))
            for key, value in (("location", name), ("offset", file.tell()), ("length", len(weight))):
                tensor.external_data.add(key=key, value=str(value))
            file.writelines(weight.chunks())
            return [tensor.SerializeToString()]

        return wire.edit_tensors(data, place_weight, lambda start, end: data.find(marker, start, end) >= 0)


def _chunks(pieces: Iterable[Sized]) -> Iterator[bytes]:
    for piece in pieces:
        yield from (piece,) if isinstance(piece, bytes) else cast(_Weight, piece).chunks()

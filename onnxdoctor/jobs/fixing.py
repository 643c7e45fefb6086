"""`fix`: rewrite, compare, build, and only then write."""

import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from ..errors import ModelError, UsageError
from ..lint.discovery import Catalogue
from ..lint.problems import Fix, Rewrite
from ..lint.rewriter import rewrite
from ..model.document import Document
from ..model.reader import Source, read
from ..model.writer import Snapshot
from ..results import FixResult
from ..settings import Settings
from .building import build_file
from .checking import catalogue_for, open_model, result_for
from .proving import Proof
from .staging import finish, stage


@dataclass(frozen=True)
class FixPlan:
    output: Path | None = None
    unsafe: bool = False
    build: bool = True
    dry_run: bool = False
    in_place: bool = False

    def choose(self, fix: Fix) -> Rewrite | None:
        return fix.rewrite if self.unsafe or fix.safety == "safe" else None


def fix_model(
    source: Source, settings: Settings, plan: FixPlan, catalogue: Catalogue | None = None
) -> FixResult:
    catalogue = catalogue or catalogue_for(settings)
    try:
        document = open_model(source, settings)
    except ModelError as error:
        return FixResult(**vars(result_for(source, settings, error)))
    destination = _destination(source, document, plan)
    settings.progress("rewriting")
    rewritten = rewrite(document, catalogue, settings, plan.choose)
    checked = result_for(source, settings, rewritten.remaining)
    result = FixResult(**vars(checked), fixed=tuple(finding for finding, _ in rewritten.applied))
    if not rewritten.applied:
        return replace(result, model=source if isinstance(source, onnx.ModelProto) else None)
    snapshot = finish(document)
    with stage() as scratch:
        path = scratch.save(snapshot)
        comparison = Proof(source, catalogue, settings, plan.choose, scratch).judge(rewritten, snapshot, path)
        result = replace(result, notes=(*result.notes, *rewritten.notes), comparison=comparison)
        if comparison.status == "different":
            return result
        if plan.build:
            result = replace(
                result, build=build_file(path, os.fspath(destination) if destination else None, settings)
            )
    if isinstance(source, onnx.ModelProto):
        result = replace(result, model=snapshot.to_proto())
    if destination is None or plan.dry_run:
        return result
    settings.progress(f"writing {destination}")
    return replace(
        result, output=destination, notes=(*result.notes, *_write(snapshot, destination, document, plan))
    )


def _write(snapshot: Snapshot, destination: Path, document: Document, plan: FixPlan) -> list[str]:
    """Returns notes about data files."""
    stale = set() if plan.in_place else _data_of_earlier_result(destination) - document.external_files
    files = snapshot.save(destination)
    for file in stale:
        with contextlib.suppress(OSError):
            file.unlink()
    notes = [f"the weights are in {file}, which must stay beside the model" for file in files[1:]]
    if plan.in_place:  # another model may share it
        notes += [
            f"the model no longer uses {file}, which was left" for file in sorted(document.external_files)
        ]
    return notes


def _data_of_earlier_result(path: Path) -> set[Path]:
    if not path.name.endswith(".fixed.onnx") or path.is_symlink():
        return set()
    try:
        return {file for file in read(path).external_files if file.name.startswith(f"{path.name}.")}
    except ModelError:
        return set()


def _destination(source: Source, document: Document, plan: FixPlan) -> Path | None:
    if plan.output and plan.in_place:
        raise UsageError("give -o or --in-place, not both")
    if isinstance(source, onnx.ModelProto):
        return plan.output
    path = Path(source)
    if plan.in_place:
        return path
    output = plan.output or path.with_name(f"{path.stem}.fixed.onnx")
    if output.is_dir():
        output /= f"{path.stem}.fixed.onnx"
    if not output.parent.is_dir():
        raise UsageError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.exists() and not output.is_file():
        raise UsageError(f"cannot write {output}: it is not a regular file")
    if output.exists() and any(output.samefile(each) for each in (path, *document.external_files)):
        raise UsageError(f"{output} is the model itself. To replace it, say --in-place")
    return output

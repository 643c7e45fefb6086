"""What the formats for CI have in common."""

import os
from dataclasses import replace
from pathlib import Path

from ..results import BuildResult, CheckResult, Comparison, Finding, FixResult
from ..settings import Settings
from .lines import clean


def outcome(
    path: str, settings: Settings, build: BuildResult | None, comparison: Comparison | None = None
) -> FixResult:
    """That of `build` or `compare`, as a fix that changed nothing: these formats can show one."""
    return FixResult(
        path=path,
        target=settings.target.name,
        target_reason=settings.target_reason,
        findings=build.findings if build else (),
        build=build,
        comparison=comparison,
    )


def all_findings(result: CheckResult) -> list[Finding]:
    """With a failed comparison or build as a finding too, since these formats have nothing else."""
    findings = list(result.findings)
    if not isinstance(result, FixResult):
        return findings
    comparison, build = result.comparison, result.build
    findings += [each for each in (build.findings if build else ()) if each not in result.findings]
    failure = Finding(rule="build-failed", severity="error", effect="rejected", message="", help="")
    for each in (comparison, build and build.comparison):
        if each and each.status == "different":
            message, rule = f"the results differ: {each.detail}", each.rule or "results-differ"
            findings.append(
                replace(failure, rule=rule, effect="wrong-result", node=each.node, message=message)
            )
    if build and build.status == "failed" and not any(each.severity == "error" for each in findings):
        findings.append(replace(failure, message=f"{build.builder} refuses it: {' '.join(build.errors)}"))
    return findings


def place(finding: Finding) -> str:
    """`main/If_3/then_branch/attn0`, or nothing for the model as a whole."""
    return clean(f"{finding.graph}/{finding.node.lstrip('/')}") if finding.node else ""


def advice(finding: Finding) -> str:
    fix = f" Fix: {finding.fix_summary} ({finding.fix})." if finding.fix != "none" else ""
    return clean(finding.help + fix)


def repository_path(result: CheckResult) -> Path:
    """Relative to the current folder, where the model is below it."""
    path = Path(os.path.normpath(result.path or "model.onnx"))
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

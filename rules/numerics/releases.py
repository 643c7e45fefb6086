"""What a finding says about the release."""

from onnxdoctor.rule_api import Context, Evidence


def evidence(context: Context) -> Evidence:
    """Engines of RTX 1.4 were run, and the layers that later RTX parsers make were read."""
    return "measured" if context.target.product == "rtx" else "source"


def upgrade(context: Context, releases: str) -> str:
    """A sentence on the first release that is not among the faulty `releases`."""
    cured = next((target for target in context.target.later() if not target.within(releases)), None)
    return f"It is cured in {cured}." if cured else "No upgrade is known to cure it."

"""Whether a newer release cures a problem, in words."""

from collections.abc import Callable

from onnxdoctor.rule_api import Evidence, Target


def first_later(target: Target, accepts: Callable[[Target], bool]) -> Target | None:
    return next(filter(accepts, target.later()), None)


def upgrade_advice(target: Target, accepts: Callable[[Target], bool]) -> str:
    """One sentence: the first later release, and JetPack, that `accepts`, or that there is none."""
    first = first_later(target, accepts)
    if first is None:
        return "An upgrade does not help."
    shipped = first_later(target, lambda each: accepts(each) and each.jetpack is not None)
    return f"{first} accepts it" + (f" (on a Jetson, JetPack {shipped.jetpack})." if shipped else ".")


def evidence_for(target: Target, classic: Evidence = "source") -> Evidence:
    """The RTX releases were run. The classic ones were read about."""
    return "measured" if target.product == "rtx" else classic

"""A rule, its fix and its test in one file.

onnxdoctor fix --rules-from examples/slow_power.py
pytest examples/slow_power.py
"""

from pathlib import Path

from onnxdoctor.rule_api import rule, safe, slow
from onnxdoctor.testing import assert_fixture


@rule("slow-power", ops=["Pow"], releases="..8.6")
def slow_power(node, context):
    """Our house style for old Jetsons: write a square as a product.

    Pow(x, 2) = x * x
    """
    x, exponent = node.inputs

    def multiply(op):
        """Multiply it by itself."""
        return op.Mul(x, x)

    if context.rank(exponent) == 0 and context.constant(exponent) == 2:
        yield slow(node, "a square is written as Pow", severity="warning", fix=safe(multiply))


def test_slow_power():
    assert_fixture(slow_power, Path(__file__).with_suffix(".onnxtxt"))

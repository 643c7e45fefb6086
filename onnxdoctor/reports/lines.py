"""Lines for a terminal. All text goes through `clean`, so a name from a model stays text."""

import re
import textwrap

from rich.text import Text

WIDTH = 80
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: object) -> str:
    """With control characters spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def line(text: str, style: str = "") -> Text:
    """Never wrapped, so that a command can be copied."""
    return Text(clean(text), style)


def labelled(label: str, text: str, style: str = "dim", *, indent: int | None = None) -> Text:
    """`label`, then `text` wrapped to fit beside it."""
    label = clean(label)
    hanging = " " * (len(label) if indent is None else indent)
    rows = textwrap.wrap(
        clean(text), WIDTH, initial_indent=label, subsequent_indent=hanging, break_on_hyphens=False
    )
    result = Text("\n".join(rows) or label)
    result.stylize(style, 0, len(label))
    return result


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

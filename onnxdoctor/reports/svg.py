"""Draw a sketch, from top to bottom."""

import graphlib
from html import escape

from ..results import Sketch
from .lines import clean

_BOX_WIDTH, _BOX_HEIGHT = 156, 38
_COLUMN, _ROW = 176, 78
_MARGIN = 8


def text(value: object) -> str:
    """For HTML and SVG: whatever a model calls a thing, it stays text."""
    return escape(clean(value))


def draw(sketch: Sketch, description: str) -> str:
    rows = _rows(sketch)
    width = max(map(len, rows), default=1) * _COLUMN + 2 * _MARGIN
    height = (len(rows) - 1) * _ROW + _BOX_HEIGHT + 2 * _MARGIN
    centres = {
        box: (width // 2 + (2 * place + 1 - len(row)) * _COLUMN // 2, _MARGIN + depth * _ROW)
        for depth, row in enumerate(rows)
        for place, box in enumerate(row)
    }
    wires = []
    labels: dict[int, str] = {}
    for wire in sketch.wires:
        (x1, top), (x2, y2) = centres[wire.start], centres[wire.end]
        y1 = top + _BOX_HEIGHT
        bend = _COLUMN // 2 + 20 if y2 - top > _ROW and x1 == x2 else 0  # around the boxes between
        wires.append(f"M{x1} {y1}C{x1 + bend} {y1 + 26} {x2 + bend} {y2 - 26} {x2} {y2}m-3-6l3 6l3-6")
        labels.setdefault(
            wire.start, f'<text class="shape" x="{x1}" y="{y1 + 14}">{_short(wire.label, 27)}</text>'
        )
    boxes = []
    for index, (x, y) in centres.items():
        box = sketch.boxes[index]
        boxes.append(
            f'<g class="{box.kind}" transform="translate({x} {y})">'
            f"<title>{text(box.name or box.title)}</title>"
            f'<rect x="{-_BOX_WIDTH // 2}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="6"/>'
            f'<text y="{16 if box.name else 23}">{_short(box.title.rpartition("::")[2], 23)}</text>'
            f'<text class="name" y="30">{_short(box.name, 24)}</text></g>'
        )
    more = f"<p>and {sketch.omitted} more nodes</p>" if sketch.omitted else ""
    return (
        f'<svg role="img" aria-label="{text(description)}" width="{width}" viewBox="0 0 {width} {height}">'
        f'<path d="{"".join(wires)}"/>{"".join(labels.values())}{"".join(boxes)}</svg>{more}'
    )


def _short(value: str, length: int) -> str:
    shown = clean(value)
    return escape(shown if len(shown) <= length else f"\u2026{shown[1 - length :]}")


def _rows(sketch: Sketch) -> list[list[int]]:
    """Each box one row above its nearest reader, and over the boxes that it feeds."""
    readers: dict[int, list[int]] = {index: [] for index in range(len(sketch.boxes))}
    for wire in sketch.wires:
        readers[wire.start].append(wire.end)
    heights: dict[int, int] = {}
    for box in graphlib.TopologicalSorter(readers).static_order():
        heights[box] = 1 + max((heights[reader] for reader in readers[box]), default=-1)
    rows: list[list[int]] = [[] for _ in range(max(heights.values(), default=0) + 1)]
    for box in sorted(heights):
        rows[heights[box]].append(box)
    offsets: dict[int, float] = {}
    for row in rows:
        row.sort(key=lambda box: sum(offsets[each] for each in readers[box]) / max(len(readers[box]), 1))
        offsets.update({box: place - len(row) / 2 for place, box in enumerate(row)})
    return rows[::-1]

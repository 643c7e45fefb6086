"""Where values go: what reaches an output, and what is a shape tensor."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property

import onnx_ir as ir

from ..graph.walk import attribute, op_id, operand, real_inputs, stored_tensor, subgraphs, walk
from .operands import SHAPE_OPERANDS

SHAPE_READERS = frozenset({"Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"})


class Flow:
    """Each answer is computed on first use."""

    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph

    @cached_property
    def owners(self) -> dict[ir.Graph, ir.Node]:
        """The If, Loop or Scan that each subgraph belongs to."""
        return {graph: node for node in walk(self._graph) for graph in subgraphs(node)}

    @cached_property
    def unparsed(self) -> set[ir.Node]:
        """Nodes in a branch that TensorRT's parser skips, because the condition is stored."""
        found: set[ir.Node] = set()
        for graph, node in self.owners.items():
            condition = stored_tensor(operand(node, 0)) if op_id(node) == "If" else None
            if condition is not None and condition.size == 1:
                skipped = attribute(node, "else_branch" if condition.numpy().item() else "then_branch")
                found.update(walk(graph) if graph is skipped else ())
        return found

    @cached_property
    def live(self) -> set[ir.Value]:
        """Values that reach an output, if only through their shape."""
        return self.upstream(self._graph.outputs, through_shapes=True)

    @cached_property
    def live_contents(self) -> set[ir.Value]:
        """Values whose contents can change an output, or an output's shape."""
        return self.upstream([*self._graph.outputs, *self.sizes])

    @cached_property
    def sizes(self) -> set[ir.Value]:
        """Values that a live node takes a shape from."""
        nodes = (node for node in walk(self._graph) if self.shape_operands(node) and self.is_live(node))
        return {value for node in nodes for value in self.shape_operands(node).values()}

    @cached_property
    def shape_tensors(self) -> set[ir.Value]:
        """Values whose contents decide a shape, and all that they are computed from."""
        return self.upstream(self.sizes)

    @cached_property
    def fed_by_inputs(self) -> set[ir.Value]:
        """Values that depend on an input of the model, if only on its shape."""
        return self.downstream(real_inputs(self._graph), through_shapes=True)

    @cached_property
    def fed_by_contents(self) -> set[ir.Value]:
        """Values that depend on the contents of an input of the model."""
        return self.downstream(real_inputs(self._graph))

    def is_live(self, node: ir.Node) -> bool:
        return not self.live.isdisjoint(node.outputs)

    def is_port(self, value: ir.Value) -> bool:
        """Whether it is an input or an output of the engine."""
        is_input = value.is_graph_input() and not value.is_initializer()
        return value.graph is self._graph and (is_input or value.is_graph_output())

    def owner(self, node: ir.Node) -> ir.Node | None:
        """The If, Loop or Scan whose subgraph holds the node."""
        return self.owners.get(node.graph) if isinstance(node.graph, ir.Graph) else None

    def regions(self, belongs: Callable[[ir.Value], bool]) -> list[list[ir.Node]]:
        """The nodes that touch such values, in order, grouped where one of the values joins them."""
        links = {}
        for node in walk(self._graph):
            ports = [value for body in subgraphs(node) for value in (*body.inputs, *body.outputs)]
            if touched := [v for v in (*node.inputs, *node.outputs, *ports) if v is not None and belongs(v)]:
                links[node] = touched
        return [list(group) for node, group in self.groups(links).items() if node is group[0]]

    @staticmethod
    def groups(links: Mapping[ir.Node, Iterable[object]]) -> dict[ir.Node, tuple[ir.Node, ...]]:
        """For each node, all that are joined to it, in order. A link is another node, or what both touch."""
        leaders: dict[object, object] = {}

        def leader(item: object) -> object:
            while (above := leaders.setdefault(item, item)) is not item:
                leaders[item] = leaders[above]
                item = above
            return item

        for node, linked in links.items():
            for item in linked:
                leaders[leader(item)] = leader(node)
        members: dict[object, list[ir.Node]] = {}
        for node in links:
            members.setdefault(leader(node), []).append(node)
        groups = {head: tuple(nodes) for head, nodes in members.items()}
        return {node: groups[leader(node)] for node in links}

    def upstream(self, values: Iterable[ir.Value], *, through_shapes: bool = False) -> set[ir.Value]:
        """`values` and all that their contents are computed from."""
        return _closure(values, lambda value: self._sources(value, through_shapes))

    def downstream(
        self, values: Iterable[ir.Value], *, through_shapes: bool = False, until: Container[ir.Value] = ()
    ) -> set[ir.Value]:
        """`values` and all whose contents are computed from them, but not by way of those in `until`."""
        readers = self._readers if through_shapes else self._content_readers
        return _closure(values, lambda value: () if value in until else readers.get(value, ()))

    def sources(self, value: ir.Value) -> list[ir.Value]:
        """What its contents are computed from, in one step: through a node, or into or out of a subgraph."""
        return [each for each in self._sources(value, False) if each is not None]

    def results(self, value: ir.Value) -> list[ir.Value]:
        """The values of which it is a source."""
        return self._content_readers.get(value, [])

    @cached_property
    def _readers(self) -> dict[ir.Value, list[ir.Value]]:
        return self._inverted(through_shapes=True)

    @cached_property
    def _content_readers(self) -> dict[ir.Value, list[ir.Value]]:
        return self._inverted(through_shapes=False)

    def _inverted(self, *, through_shapes: bool) -> dict[ir.Value, list[ir.Value]]:
        readers: dict[ir.Value, list[ir.Value]] = {}
        made = [value for node in walk(self._graph) for value in node.outputs]
        for value in (*made, *(value for graph in self.owners for value in graph.inputs)):
            for source in self._sources(value, through_shapes):
                if source is not None:
                    readers.setdefault(source, []).append(value)
        return readers

    @staticmethod
    def shape_operands(node: ir.Node) -> dict[int, ir.Value]:
        """The node's inputs whose contents decide the shape of its output, by position."""
        indices = SHAPE_OPERANDS.get(op_id(node), ())
        if node.op_type == "Resize" and len(node.inputs) == 2:  # opset 10
            indices = (1,)
        elif op_id(node) == "Loop" and len(node.outputs) > len(node.inputs) - 2:
            indices = (0,)  # the trip count is the length of the scan outputs
        return {index: value for index in indices if (value := operand(node, index)) is not None}

    def _sources(self, value: ir.Value, through_shapes: bool) -> Iterable[ir.Value | None]:
        node = value.producer()
        if node is None:
            owner = self.owners.get(value.graph) if value.is_graph_input() and value.graph else None
            return () if owner is None else _entering(owner, value)
        kind = op_id(node)
        if not through_shapes and (kind in SHAPE_READERS or kind == "CastLike"):
            return node.inputs[:1] if kind == "CastLike" else ()
        bodies = subgraphs(node)
        if not bodies:
            return node.inputs
        index = value.index() or 0
        if kind == "If":
            return [*node.inputs, *(each for body in bodies for each in body.outputs[index : index + 1])]
        if kind == "Loop":
            results = bodies[0].outputs
            return [*node.inputs[:2], operand(node, index + 2), *results[:1], *results[index + 1 : index + 2]]
        return [*node.inputs, *(each for body in bodies for each in body.outputs)]


def _entering(owner: ir.Node, value: ir.Value) -> list[ir.Value | None]:
    """What a subgraph's input is set from: the node's operand, then the previous pass's result."""
    body = value.graph
    assert body is not None
    index = list(body.inputs).index(value)
    result = index - 1 if op_id(owner) == "Loop" else index
    return [operand(owner, index), *(body.outputs[result : result + 1] if result >= 0 else ())]


def _closure(
    start: Iterable[ir.Value], step: Callable[[ir.Value], Iterable[ir.Value | None]]
) -> set[ir.Value]:
    found = set(start)
    pending = list(found)
    while pending:
        for value in step(pending.pop()):
            if value is not None and value not in found:
                found.add(value)
                pending.append(value)
    return found

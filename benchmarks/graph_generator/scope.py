"""A graph under construction. Each tensor has a concrete shape at each of three input sizes."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

POINTS = range(3)
TYPES = {
    T.FLOAT: 120, T.FLOAT16: 24, T.INT64: 14, T.INT32: 14, T.BOOL: 8, T.DOUBLE: 5,
    T.UINT8: 4, T.INT8: 3, T.BFLOAT16: 4, T.INT16: 1, T.UINT32: 1, T.UINT64: 1,
}  # fmt: skip
RANGES = {"n": [(1, 2, 4), (2, 3, 5)], "h": [(4, 8, 12), (6, 7, 9)], "w": [(4, 6, 8), (5, 9, 11)]}
MAX_VOLUME = 200_000
SIZE_ARITHMETIC = {
    "Abs", "Add", "Cast", "Ceil", "Concat", "Div", "Equal", "Floor", "Gather", "Identity", "Max", "Min",
    "Mod", "Mul", "Pow", "Relu", "Round", "Slice", "Sqrt", "Squeeze", "Where",
}  # fmt: skip
RECIPES = {}


class Unfit(Exception):
    """The recipe does not suit this tensor or this opset."""


def recipe(weight):
    """Register `make(scope, x)`, which adds nodes that read `x` and returns their results."""
    return lambda make: RECIPES.setdefault(make, weight) and make


def need(condition):
    if not condition:
        raise Unfit


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: int
    shapes: tuple
    values: tuple | None = None
    """The contents at each size, if they follow from constants and shapes."""

    @property
    def rank(self):
        return len(self.shapes[0])

    @property
    def dims(self):
        """Each is an int or, if it varies, a tuple of three."""
        return [each[0] if len(set(each)) == 1 else each for each in zip(*self.shapes)]

    def fixed(self, axis):
        need(-self.rank <= axis < self.rank and isinstance(self.dims[axis], int))
        return self.dims[axis]

    def least(self, axis):
        return min(shape[axis] for shape in self.shapes)

    def info(self, names=None):
        dims = [d if isinstance(d, int) else (names or {}).get(d) for d in self.dims]
        return helper.make_tensor_value_info(self.name, self.dtype, dims)


def shapes_of(dims):
    return tuple(tuple(d if isinstance(d, int) else d[point] for d in dims) for point in POINTS)


class Scope:
    def __init__(self, rng, opset, parent=None):
        self.rng, self.opset, self.root = rng, opset, parent.root if parent else self
        self.depth = parent.depth + 1 if parent else 0
        self.dims = parent.dims if parent else {name: rng.choice(each) for name, each in RANGES.items()}
        self.counter = parent.counter if parent else itertools.count()
        self.dynamic = parent.dynamic if parent else rng.random() < 0.65
        self.nodes, self.inputs, self.weights, self.functions, self.pool = [], [], [], [], []
        self.results = []
        """Outputs on which nothing more is built."""

    def child(self):
        return Scope(self.rng, self.opset, self)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def axis(self, rank):
        need(rank)
        return self.rng.randrange(rank) - (rank if self.opset >= 11 and self.chance(0.3) else 0)

    def any_type(self):
        dtype = self.rng.choices(list(TYPES), list(TYPES.values()))[0]
        return T.FLOAT if dtype == T.BFLOAT16 and self.opset < 13 else dtype

    def tensor(self, dtype, dims):
        return Tensor(f"t{next(self.counter)}", dtype, shapes_of(dims))

    def new_input(self):
        rank = self.pick(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5)
        dims = [self.pick(1, 2, 3, 4, 4, 6, 8) for _ in range(rank)]
        for axis, name, probability in ((0, "n", 0.8), (-1, "w", 0.35), (-2, "h", 0.35)):
            if self.dynamic and rank >= -axis and self.chance(probability):
                dims[axis] = self.dims[name]
        self.pool.append(self.input(self.any_type(), dims))

    def input(self, dtype, dims):
        need(all(isinstance(dim, int) or dim in self.dims.values() for dim in dims))
        self.root.inputs.append(self.tensor(dtype, dims))
        return self.root.inputs[-1]

    def constant(self, contents, dtype=None):
        array = np.asarray(contents)
        array = array.astype(helper.tensor_dtype_to_np_dtype(dtype)) if dtype else array
        made = self.tensor(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        made.values = (array,) * 3
        proto = numpy_helper.from_array(array, made.name)
        if self.chance(0.25):
            self.nodes.append(helper.make_node("Constant", [], [made.name], value=proto))
        else:
            self.root.weights.append(proto)
        return self.op("Identity", made) if self.chance(0.02) else made

    def random(self, dtype, dims, low=-2.0, high=2.0):
        """A weight or, sometimes and wherever a size varies, a further input."""
        if not all(isinstance(dim, int) for dim in dims) or (low < 0 and self.chance(0.08)):
            return self.input(dtype, dims)
        numbers = np.random.default_rng(self.rng.getrandbits(32)).uniform(low, high, dims)
        kind = helper.tensor_dtype_to_np_dtype(dtype).kind
        return self.constant(
            numbers > 0 if kind == "b" else abs(numbers) + 1 if kind in "iu" else numbers, dtype
        )

    def indices(self, dims, limit):
        need(all(isinstance(dim, int) for dim in dims))
        numbers = [self.rng.randrange(limit) for _ in range(math.prod(dims))]
        return self.constant(np.reshape(numbers, dims), T.INT64)

    def schema(self, op_type):
        need(onnx.defs.has(op_type, self.opset))
        definition = onnx.defs.get_schema(op_type, self.opset)
        need(not definition.deprecated)
        return definition

    def op(self, op_type, *inputs, outputs=1, like=None, **named):
        """Add a node. A keyword is an attribute or an input, as the opset has it, or else is left out.

        `like` gives the results where ONNX cannot infer them.
        """
        definition, inputs, attributes = self.schema(op_type), list(inputs), {}
        formals = [formal.name for formal in definition.inputs]
        for name, value in named.items():
            if value is not None and name in definition.attributes:
                need(not isinstance(value, Tensor) and not (isinstance(value, list) and not value))
                attributes[name] = value
            elif value is not None and name in formals:
                index = formals.index(name)
                inputs += [None] * (index + 1 - len(inputs))
                same_type = index and definition.inputs[index].type_str == definition.inputs[0].type_str
                dtype = inputs[0].dtype if same_type else None
                inputs[index] = value if isinstance(value, Tensor) else self.constant(value, dtype)
        names = [each.name for each in like] if like else [f"t{next(self.counter)}" for _ in range(outputs)]
        node = helper.make_node(op_type, [x.name if x else "" for x in inputs], names, **attributes)
        results = like or self._infer(definition, node, [x for x in inputs if x])
        node.name = f"{op_type}_{next(self.counter)}"
        self.nodes.append(node)
        return results[0] if len(results) == 1 else results

    def _infer(self, definition, node, inputs):
        found = []
        for point in POINTS:
            types = {x.name: helper.make_tensor_type_proto(x.dtype, x.shapes[point]) for x in inputs}
            data = {x.name: numpy_helper.from_array(x.values[point]) for x in inputs if x.values}
            imports = [helper.make_opsetid("", self.opset)]
            try:
                found.append(
                    onnx.shape_inference.infer_node_outputs(
                        definition, node, types, data, opset_imports=imports
                    )
                )
            except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
                raise Unfit from error
        results = []
        for name in node.output:
            need(all(name in each and each[name].tensor_type.HasField("shape") for each in found))
            shapes = tuple(tuple(d.dim_value for d in each[name].tensor_type.shape.dim) for each in found)
            need(all(min(shape, default=1) > 0 and math.prod(shape) <= MAX_VOLUME for shape in shapes))
            need(len(set(map(len, shapes))) == 1)
            results.append(Tensor(name, found[0][name].tensor_type.elem_type, shapes))
        if node.op_type == "Shape":
            results[0].values = tuple(np.array(shape, np.int64) for shape in inputs[0].shapes)
        elif node.op_type in SIZE_ARITHMETIC and all(x.values for x in inputs):
            run = ReferenceEvaluator(node, opsets={"": self.opset}).run
            feeds = [{x.name: x.values[point] for x in inputs} for point in POINTS]
            with np.errstate(all="ignore"):
                results[0].values = tuple(np.asarray(run(None, each)[0]) for each in feeds)
        return results

    def step(self, x, accept=lambda results: True):
        """Apply some recipe to `x`. What a recipe adds before it proves unfit is taken back."""
        lists = (self.nodes, self.root.inputs, self.root.weights, self.root.functions, self.results)
        for _ in range(40):
            marks = list(map(len, lists))
            try:
                results = self.rng.choices(list(RECIPES), list(RECIPES.values()))[0](self, x)
                results = results if isinstance(results, list) else [results]
                need(accept(results))
                return results
            except Unfit:
                for each, mark in zip(lists, marks):
                    del each[mark:]
        return [self.op("Identity", x)]

    def grow(self, steps):
        for _ in range(steps):
            self.pool += self.step(self.pool[-1] if self.chance(0.7) else self.rng.choice(self.pool))

    def graph(self, inputs, outputs):
        return helper.make_graph(
            self.nodes, f"g{next(self.counter)}", [x.info() for x in inputs], [x.info() for x in outputs]
        )

    def model(self):
        read = set(_names_read(self.nodes))
        leaves = [x for x in self.pool if x.name not in read and x not in self.inputs]
        graph = self.graph([], leaves + self.results)
        names = {sizes: name for name, sizes in self.dims.items()}
        graph.input.extend(x.info(names) for x in self.inputs if x.name in read)
        graph.initializer.extend(weight for weight in self.weights if weight.name in read)
        imports = [helper.make_opsetid("", self.opset)]
        version = max(helper.find_min_ir_version_for(imports), 8 if self.functions else 4)
        imports += [helper.make_opsetid("local", 1)] if self.functions else []
        return helper.make_model(graph, opset_imports=imports, ir_version=version, functions=self.functions)


def _names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g.node)

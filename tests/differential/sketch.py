"""What a case builds its model with: inputs of changing shape, weights, and seeded choices."""

from collections import namedtuple

import numpy as np
import paddle

RELEASE = tuple(map(int, paddle.__version__.split(".")[:2]))
PIR = RELEASE >= (3, 0) and paddle.framework.use_pir_api()
CASES = {}

# A letter in a shape is an extent that each request draws from this range.
EXTENTS = {"n": (1, 3), "a": (2, 5), "b": (2, 5), "d": (5, 7), "h": (7, 12), "w": (7, 12)}
AWKWARD = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1.0, np.inf, -np.inf, np.nan]

Feed = namedtuple("Feed", "variable name shape draw")
GpuOperator = namedtuple("GpuOperator", "kind inputs outputs attributes")


def case(function):
    """Registers a function of a Sketch that returns or yields the model's outputs."""
    assert function.__name__ not in CASES
    CASES[function.__name__] = function
    return function


def protobuf_case(function):
    return function if PIR else case(function)


def json_case(function):
    return case(function) if PIR else function


class Sketch:
    def __init__(self, random):
        self.random = random
        self.feeds = []
        self.requests = 2  # One predictor answers them in order, and so does one session.
        # Applied to the saved program, for operators that Paddle cannot run on a CPU.
        self.renamed = {}
        self.revise = lambda op: None
        self.gpu_operators = []
        self.keeps_training = False  # Saving puts operators in evaluation mode, and this undoes it.

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def between(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def input(self, shape, dtype, draw):
        """`draw` takes a request's shape and extents. The letter r is the rows of n sequences."""
        shape = [word if word.isalpha() else int(word) for word in shape.split()]
        declared = [-1 if isinstance(extent, str) else extent for extent in shape]
        name = f"x{len(self.feeds)}"
        variable = paddle.static.data(name, declared, dtype, lod_level=int("r" in shape))
        self.feeds.append(Feed(variable, name, shape, lambda *a: np.asarray(draw(*a), dtype)))
        return variable

    def floats(self, shape, low=-3, high=3, dtype="float32"):
        return self.input(shape, dtype, lambda size, _: self.random.uniform(low, high, size))

    def awkward(self, shape):
        return self.input(shape, "float32", lambda size, _: self.random.choice(AWKWARD, size))

    def integers(self, shape, low, high, dtype="int64"):
        """Below `high`, which may be a letter."""
        return self.input(
            shape, dtype, lambda size, given: self.random.integers(low, given.get(high, high), size)
        )

    def flags(self, shape):
        return self.integers(shape, 0, 2, "bool")

    def given(self, values, dtype="int64"):
        """An input with the same values in each request, which the engine cannot know at load."""
        return self.input(" ".join(map(str, np.shape(values))), dtype, lambda *_: values)

    def boxes(self, shape, size=40):
        def draw(extents, _):
            corners = self.random.uniform(0, size, (*extents[:-1], 2, 2))
            return np.sort(corners, axis=-2).reshape(extents)

        return self.input(shape, "float32", draw)

    def weight(self, *shape, low=-1, high=1):
        values = self.random.uniform(low, high, shape).astype("float32")
        initializer = paddle.nn.initializer.Assign(values)
        return paddle.create_parameter(shape, "float32", default_initializer=initializer)

    def op(self, kind, inputs, outputs="Out", overwrites=None, **attributes):
        """A protobuf operator that has no Python function. An output is SLOT or SLOT:DTYPE."""
        block = paddle.static.default_main_program().current_block()
        results = {}
        for output in outputs.split():
            slot, _, dtype = output.partition(":")
            results.setdefault(slot, []).append(block.create_var(dtype=dtype or "float32"))
        block.append_op(
            type=kind, inputs=inputs, outputs=results | (overwrites or {}), attrs=attributes
        )
        variables = paddle.utils.flatten(list(results.values()))
        return variables[0] if len(variables) == 1 else variables

    def gpu_only(self, kind, inputs, outputs, **attributes):
        """An operator that a CPU build can neither run nor write, and that is added after saving.

        Both dictionaries are in the order of the JSON form, with None for what is absent. The
        inputs are feeds or weights. The outputs are what it must give, from plain operators.
        """
        self.gpu_operators.append(GpuOperator(kind, inputs, outputs, attributes))
        return [output for output in outputs.values() if output is not None]

    def request(self):
        extents = {letter: self.between(*bounds) for letter, bounds in EXTENTS.items()}
        offsets = np.cumsum([0, *self.between(1, 5, extents["n"])]).tolist()
        extents["r"] = offsets[-1]
        return {
            feed.name: (
                feed.draw([extents.get(extent, extent) for extent in feed.shape], extents),
                offsets if "r" in feed.shape else None,
            )
            for feed in self.feeds
        }

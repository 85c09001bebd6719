"""Writes a protobuf program as a .nb file of any version, with weights of zeros."""

import math
import struct

from wire import flatbuffer, packed

FLOAT32, TENSOR = 5, 7
# What Paddle-Lite's optimiser adds, as (name, type, value).
FUSED = {
    b"conv2d": [
        (b"with_act", 6, 1),
        (b"act_type", 2, b"relu6"),
        (b"__@kernel_type_attr@__", 2, b"conv2d/int8_out/4/2/1"),
        (b"output_scale", 1, 0.5),
    ],
    b"scale": [(b"activation_type", 2, b"relu")],
    b"elementwise_mul": [(b"fuse_scale", 6, 1), (b"scale", 1, 2.0), (b"bias", 1, 1.0)],
}
# By an attribute's type: its field in protobuf, its slot in a table, and the code of an element.
FIELDS = {
    0: (3, 2, "i"),
    1: (4, 3, "f"),
    2: (5, 4, "B"),
    3: (6, 5, "i"),
    4: (7, 6, "f"),
    6: (10, 8, "B"),
    8: (12, 10, "i"),
    9: (13, 11, "q"),
    11: (15, 13, "q"),
}
LISTS = (2, 3, 4, 11)


def attributes(op):
    for attribute in op.messages(4):
        kind = attribute.one(2)
        if kind in FIELDS:
            tag, _, code = FIELDS[kind]
            values = [struct.unpack("<f", v)[0] if code == "f" else v for v in attribute.all(tag)]
            yield attribute.one(1), kind, values if kind in LISTS[1:] else values[0]
    yield from FUSED.get(op.one(3), [])


def variables(block):
    """Name, kind, element type, shape, levels of LoD, and whether it is stored."""
    for variable in block.messages(3):
        kind = variable.message(2)
        tensor = kind.message(3).message(1)
        described = tensor.one(1), tensor.all(2), kind.message(3).one(2)
        yield variable.one(1), kind.one(1), *described, variable.one(3)


def weights(program):
    for name, kind, dtype, shape, _, stored in variables(program.messages(1)[0]):
        if stored and kind == TENSOR and dtype == FLOAT32 and -1 not in shape:
            yield name, shape, bytes(4 * math.prod(shape))


def plain(program):
    def listed(code, values):
        return packed("Q", [len(values)]) + packed(code, values)

    def each(items):
        items = list(items)
        return packed("Q", [len(items)]) + b"".join(items)

    def typed(code):
        return packed("i", [code + 3 if 7 <= code <= 13 else code - 12 if code >= 19 else code])

    def variable(name, kind, dtype, shape, levels, stored):
        tensor = typed(dtype) + listed("q", shape)
        types = typed(kind) + tensor + 2 * (tensor + packed("i", [levels]))
        return listed("B", name) + types + bytes(16) + bytes([stored])

    def attribute(name, kind, value):
        def field(own):
            if own in LISTS:
                return listed(FIELDS[own][2], value if own == kind else [])
            return packed(FIELDS[own][2], [value if own == kind else 0])

        order = [0, 1, 2, 3, 4, None, 6, None, 8, 9, None, 11]
        fields = b"".join(bytes(8) if own is None else field(own) for own in order)
        return listed("B", name) + packed("i", [kind]) + fields

    def slot(source):
        return listed("B", source.one(1)) + each(listed("B", name) for name in source.all(2))

    def operator(op):
        slots = each(map(slot, op.messages(1))) + each(map(slot, op.messages(2)))
        return listed("B", op.one(3)) + slots + each(attribute(*a) for a in attributes(op)) + b"\0"

    def block(source):
        declared = each(variable(*v) for v in variables(source))
        operators = each(map(operator, source.messages(4)))
        return packed("i", [0, source.one(2)]) + declared + operators + bytes(4)

    def weight(name, shape, data):
        return (
            listed("B", name) + bytes(24) + typed(FLOAT32) + listed("q", shape) + listed("B", data)
        )

    return each(map(block, program.messages(1))), each(weight(*w) for w in weights(program))


def flat(program, version):
    def integer(value):
        return packed("i", [value])

    def variable(name, kind, dtype, shape, levels, stored):
        sequences = {0: {0: integer(dtype), 1: ("q", shape)}, 1: integer(levels)}
        return {0: ("B", name), 1: {0: integer(kind), 2: sequences}, 2: bytes([stored])}

    def attribute(name, kind, value):
        _, place, code = FIELDS[kind]
        field = (code, value) if kind in LISTS else packed(code, [value])
        return {0: ("B", name), 1: integer(kind), place: field}

    def slots(op, tag):
        return [{0: ("B", s.one(1)), 1: [("B", n) for n in s.all(2)]} for s in op.messages(tag)]

    def operator(op):
        listed = [attribute(*a) for a in attributes(op)]
        return {0: ("B", op.one(3)), 1: slots(op, 1), 2: slots(op, 2), 3: listed}

    def block(source):
        declared = [variable(*v) for v in variables(source)]
        return {1: integer(source.one(2)), 2: declared, 3: list(map(operator, source.messages(4)))}

    topology = flatbuffer({0: list(map(block, program.messages(1)))})
    tables = [
        {1: ("B", name), 3: {2: ("q", shape), 3: integer(FLOAT32), 4: ("B", data)}}
        for name, shape, data in weights(program)
    ]
    if version == 1:
        return topology, flatbuffer({0: tables})
    records = [packed("I", [len(data) + 4, 4]) + data for data in map(flatbuffer, tables)]
    return topology, packed("H", [0, 0, 2, len(tables)]) + b"".join(records)


def write(program, version):
    topology, stored = flat(program, version) if version else plain(program)
    return struct.pack("<H16sQ", version, b"seed", len(topology)) + topology + stored

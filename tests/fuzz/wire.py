"""Just enough of protobuf and FlatBuffers to cut programs up and write them again."""

import struct


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value - (value >> 63 << 64), at


def _encoded(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encoded(value >> 7)


class Message:
    """A protobuf message as a list of (tag, wire type, integer or bytes)."""

    def __init__(self, data):
        self.fields, at = [], 0
        while at < len(data):
            key, at = _varint(data, at)
            if key & 7 == 0:
                value, at = _varint(data, at)
            else:
                size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
                value, at = data[at : at + size], at + size
            self.fields.append((key >> 3, key & 7, value))

    def all(self, tag):
        return [value for own, _, value in self.fields if own == tag]

    def one(self, tag, default=0):
        return [default, *self.all(tag)][-1]

    def messages(self, tag):
        return [Message(value) for value in self.all(tag)]

    def message(self, tag):
        return Message(self.one(tag, b""))

    def replaced(self, tag, messages):
        copy = Message(b"")
        copy.fields = [field for field in self.fields if field[0] != tag]
        copy.fields += [(tag, 2, bytes(message)) for message in messages]
        return copy

    def __bytes__(self):
        parts = []
        for tag, kind, value in self.fields:
            parts += [_encoded(tag << 3 | kind), _encoded(len(value)) if kind == 2 else b""]
            parts.append(_encoded(value) if kind == 0 else value)
        return b"".join(parts)


def packed(code, values):
    return struct.pack(f"<{len(values)}{code}", *values)


def flatbuffer(root):
    """A table is a dict by slot. A field is a scalar's bytes, (code, values), a list or a table."""
    out = bytearray(4)

    def refer(place, target):
        struct.pack_into("<I", out, place, write(target) - place)

    def write(item):
        if isinstance(item, tuple):
            start = len(out)
            out.extend(packed("I", [len(item[1])]) + packed(*item))
            return start
        if isinstance(item, list):
            start = write(("I", [0] * len(item)))
            children = {start + 4 + 4 * i: child for i, child in enumerate(item)}
        else:
            places, body, children = [0] * (max(item) + 1), b"", {}
            start = len(out) + 4 + 2 * len(places)
            for slot, field in item.items():
                places[slot] = 4 + len(body)
                if not isinstance(field, bytes):
                    children[start + places[slot]] = field
                body += field if isinstance(field, bytes) else bytes(4)
            size = start - len(out)
            out.extend(packed("H", [size, 4 + len(body), *places]) + packed("i", [size]) + body)
        for place, child in children.items():
            refer(place, child)
        return start

    refer(0, root)
    return bytes(out)

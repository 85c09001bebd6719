"""Adds a sketch's GPU operators to its saved program, and has the outputs fetched from them."""

import json
from itertools import count

# A Python type has a tag in JSON programs, and a field and a type in protobuf ones.
TAGS = {bool: "0.a_bool", int: "0.a_i64", float: "0.a_f32", str: "0.a_str"}
FIELDS = {bool: ("b", 6), int: ("i", 0), float: ("f", 1), str: ("s", 2)}


def column_of(output, outputs):
    return [id(each) for each in outputs].index(id(output))


def json_attribute(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [json_attribute(item) for item in value]}
    return {"#": TAGS[type(value)], "D": value}


def into_json(program, sketch, outputs):
    document = json.loads(program.read_text())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]

    def by_attribute(kind, name):
        chosen = (op for op in ops if op["#"] == kind)
        return {a["AT"]["D"]: op for op in chosen for a in op["A"] if a["N"] == name}

    feeds, fetches = by_attribute("1.data", "name"), by_attribute("1.fetch", "col")
    ids = {name: op["O"][0]["%"] for name, op in feeds.items()}
    ids |= {op["A"][-1]: op["O"]["%"] for op in ops if op["#"] == "p"}
    new_ids = count(1_000_000)
    for kind, inputs, results, attributes in sketch.gpu_operators:
        op = {"#": f"1.{kind}", "O": []}
        op["I"] = [{"%": 0 if x is None else ids[x.name]} for x in inputs.values()]
        op["A"] = [{"N": name, "AT": json_attribute(value)} for name, value in attributes.items()]
        for result in results.values():
            op["O"].append({"%": next(new_ids), "TT": {"#": "NULL"}})
            if result is not None:
                fetch = fetches[column_of(result, outputs)]
                op["O"][-1]["TT"] = fetch["O"][0]["TT"]
                fetch["I"][0]["%"] = op["O"][-1]["%"]
        ops.insert(ops.index(fetches[0]), op)
    program.write_text(json.dumps(document))


def into_protobuf(program, sketch, outputs):
    from paddle.base.proto.framework_pb2 import OpDesc, ProgramDesc

    description = ProgramDesc.FromString(program.read_bytes())
    block = description.blocks[0]
    fetched = [op.inputs[0].arguments[0] for op in block.ops if op.type == "fetch"]
    for kind, inputs, results, attributes in sketch.gpu_operators:
        op = OpDesc(type=kind)
        for slot, x in inputs.items():
            op.inputs.add(parameter=slot, arguments=[] if x is None else [x.name])
        for slot, result in results.items():
            if result is not None:
                op.outputs.add(parameter=slot, arguments=[fetched[column_of(result, outputs)]])
        for name, value in attributes.items():
            field, code = FIELDS[type(value)]
            op.attrs.add(name=name, type=code, **{field: value})
        # It overwrites the expected results just before they are fetched.
        block.ops.insert(len(block.ops) - len(fetched), op)
    program.write_bytes(description.SerializeToString())

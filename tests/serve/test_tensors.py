"""The Open Inference Protocol, and merging its requests."""

import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import skiff
from skiff import _tasks

LOOKUP = "/v2/models/lookup/infer"
SIZE = "Inference-Header-Content-Length"


def in_binary(request, *arrays):
    """Returns the body and the headers that send these arrays in place of the request's data."""
    for given, array in zip(request["inputs"], arrays, strict=True):
        given["parameters"] = {"binary_data_size": array.nbytes}
        del given["data"]
    text = json.dumps(request).encode()
    return text + b"".join(array.tobytes() for array in arrays), {SIZE: len(text)}


def test_metadata_tells_what_a_model_takes(service, lookup):
    model = skiff.load(lookup.model)
    for path in "/v2/models/lookup", "/v2/models/lookup/versions/1":
        assert [
            (t["name"], t["datatype"], t["shape"]) for t in service.ask(path).json["inputs"]
        ] == [
            (info.name, datatype, list(info.shape))
            for info, datatype in zip(model.inputs, ["FP32", "INT64"], strict=True)
        ]
        assert service.ask(f"{path}/ready").status == 200
    for path in "/v2/models/other", "/v2/models/lookup/versions/2/ready", "/v3":
        assert (service.ask(path).status, list(service.ask(path).json)) == (404, ["error"])


def test_json_gives_the_librarys_result(service, lookup, inputs_of):
    request = inputs_of(ids=lookup.ids, x=lookup.x) | {"id": "mine"}
    request["inputs"][1]["data"] = lookup.x.tolist()
    answer = service.ask(LOOKUP, request).json
    assert answer["id"] == "mine"
    arrays = [np.reshape(each["data"], each["shape"]).tolist() for each in answer["outputs"]]
    assert arrays == [lookup.sum, lookup.next]


@pytest.mark.parametrize("padding", range(4))
def test_binary_tensors_may_lie_at_any_offset(service, lookup, inputs_of, padding):
    first, second = (info.name for info in skiff.load(lookup.model).outputs)
    request = inputs_of(x=lookup.x, ids=lookup.ids) | {"id": "." * padding}
    request["outputs"] = [{"name": second}, {"name": first, "parameters": {"binary_data": True}}]
    answer = service.ask(LOOKUP, *in_binary(request, lookup.x, lookup.ids))
    size = int(answer.headers[SIZE])
    assert json.loads(answer.body[:size])["outputs"][0]["data"] == lookup.next
    assert answer.body[size:] == np.float32(lookup.sum).tobytes()


def test_every_type_comes_back_as_it_went(start, echo, inputs_of):
    arrays = {"bool": np.array([True, False]), "empty": np.zeros((2, 0)), "scalar": np.array(0.5)}
    for kind in np.uint8, np.int8, np.int16, np.int32, np.int64:
        arrays[kind.__name__] = np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind)
    for kind in np.float16, np.float32, np.float64:
        info = np.finfo(kind)
        arrays[kind.__name__] = np.array([-0.0, 0.1, info.max, info.smallest_subnormal], kind)
    arrays["special"] = np.float32([np.nan, np.inf, -np.inf])
    files = []
    for name, array in arrays.items():
        file = echo(array.dtype, array.shape)
        files.append(file.rename(file.with_stem(name)))
    with start(*files) as service:
        for name, array in arrays.items():
            path = f"/v2/models/{name}/infer"
            answers = [service.ask(path, *in_binary(inputs_of(x=array), array))]
            if name not in ("float16", "special"):
                answers.append(service.ask(path, inputs_of(x=array)))
            for answer in answers:
                [output] = answer.json["outputs"]
                assert output["shape"] == list(array.shape)
                assert np.array(output["data"], array.dtype).tobytes() == array.tobytes(), name
            request = inputs_of(x=array) | {"parameters": {"binary_data_output": True}}
            answer = service.ask(path, *in_binary(request, array))
            assert answer.body[int(answer.headers[SIZE]) :] == array.tobytes(), name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "y"}, "takes the inputs"),
        ({"datatype": "FP64"}, "is FP64, but the model takes FP32"),
        ({"shape": [8]}, "has the shape"),
        ({"shape": [3, 4]}, "fewer than the 12 elements"),
        ({"shape": [1, 4]}, "more than the 4 elements"),
        ({"shape": [2**31 - 1, 4]}, "fewer than"),
        ({"shape": [0, 2**30, 2**30], "data": []}, "too large"),
        ({"shape": [-1, 4]}, ">= 0"),
        ({"data": [1, 2, "3", 4, 5, 6, 7, 8]}, "no float32 at index 2"),
        ({"data": [1e39] * 8}, "no float32 at index 0"),
        ({"parameters": {"binary_data_size": 0}}, "either data or"),
        ({"parameters": {"binary_data_size": 32}}, "the body ends"),
        ({"parameters": {"shared_memory_region": "/etc/passwd"}}, "shared_memory_region"),
    ],
)
def test_a_bad_input_is_named(service, lookup, inputs_of, change, message):
    request = inputs_of(x=lookup.x, ids=lookup.ids)
    request["inputs"][0] |= change
    answer = service.ask(LOOKUP, request)
    assert answer.status == 400 and message in answer.json["error"]


def test_damaged_requests_are_refused_or_answered(service, lookup, inputs_of):
    chooser = random.Random(0)
    whole = [(json.dumps(inputs_of(x=lookup.x, ids=lookup.ids)).encode(), {})]
    whole.append(in_binary(inputs_of(x=lookup.x, ids=lookup.ids), lookup.x, lookup.ids))
    pieces = [b"", b"[" * 9999, b"9" * 30, b"\xff", b"\\ud800", b"null", b"-", b"e9", b"0,", b"{}"]
    statuses = set()
    for body, headers in whole * 150:
        place = chooser.randrange(len(body))
        body = body[:place] + chooser.choice(pieces) + body[place + chooser.randrange(3) :]
        statuses.add(service.ask(LOOKUP, body, headers).status)
    for size in "", "-1", "²", "9" * 5000:
        statuses.add(service.ask(LOOKUP, whole[1][0], {SIZE: size}).status)
    assert statuses == {200, 400}


def test_numbers_are_read_as_python_reads_them():
    chooser = random.Random(0)
    words = ["1", "-2", "0.25", "3e-2", "1E+2", "[]", "[[4]]", "300", '"5"', "null", "true", "{}"]
    for _ in range(2000):
        chosen = chooser.choices(words, k=chooser.randrange(4))
        text = "[" + chooser.choice([",", " ,\n"]).join(chosen) + "]"
        values = [json.loads(word.strip("[]")) for word in chosen if word != "[]"]
        for dtype, takes in [
            ("float64", lambda x: type(x) in (int, float)),
            ("uint8", lambda x: type(x) is int and 0 <= x < 256),
            ("bool", lambda x: type(x) is bool),
        ]:
            if all(map(takes, values)):
                read = _tasks.numbers_from_json(text.encode(), dtype, len(values), "x")
                assert read.tolist() == values == json.loads(_tasks.numbers_to_json(read))
            else:
                with pytest.raises(skiff.Error, match=f"x has no {dtype}"):
                    _tasks.numbers_from_json(text.encode(), dtype, len(values), "x")


def test_a_body_may_be_compressed_but_not_past_the_limit(service, lookup, inputs_of):
    text, headers = json.dumps(inputs_of(x=lookup.x, ids=lookup.ids)), {"Content-Encoding": "gzip"}
    assert service.ask(LOOKUP, gzip.compress(text.encode()), headers).status == 200
    assert service.ask(LOOKUP, gzip.compress(text.encode())[:-9], headers).status == 400
    assert service.ask(LOOKUP, gzip.compress(b" " * 9_000_000), headers).status == 413


def test_a_run_has_a_memory_limit(service, inputs_of):
    answer = service.ask("/v2/models/outer/infer", inputs_of(x=np.ones((9000, 1), np.float32)))
    assert answer.status == 400 and "limit" in answer.json["error"]


@pytest.mark.parametrize(("name", "merges"), [("rowwise", True), ("centred", False)])
def test_requests_share_runs_only_if_their_rows_stay_apart(
    service, models, inputs_of, name, merges
):
    model = skiff.load(models[name], threads=1)
    requests = [np.arange(number, number + 1 + number % 3) for number in range(48)]
    requests[20] = requests[31] = np.int64([5000])  # These are out of range.
    runs = f'skiff_runs_total{{model="{name}"}}'
    path = f"/v2/models/{name}/infer"

    def shares_a_run():
        runs_before = service.metric(runs)
        with ThreadPoolExecutor(24) as pool:
            answers = list(pool.map(lambda ids: service.ask(path, inputs_of(ids=ids)), requests))
        for ids, answer in zip(requests, answers, strict=True):
            assert answer.status == (400 if ids[0] == 5000 else 200)
            for output, alone in (
                zip(answer.json["outputs"], model(ids), strict=True) if answer.status == 200 else ()
            ):
                data = np.reshape(output["data"], alone.shape)
                np.testing.assert_allclose(data, alone, atol=1e-5)
        return service.metric(runs) - runs_before < 46

    # Only requests that happen to wait together are merged, so a busy machine may need more rounds.
    assert any(shares_a_run() for _ in range(30 if merges else 1)) == merges


def test_no_request_sees_the_buffers_of_another(service, inputs_of):
    for _ in range(3):
        answer = service.ask("/v2/models/accumulator/infer", inputs_of(x=np.float32([1])))
        assert answer.json["outputs"][0]["data"] == [11]


def test_sequences_have_their_offsets_in_a_parameter(start, zoo, inputs_of):
    case = zoo / "lac-seg-fluid-pervar/cases/0"
    request = inputs_of(words=np.load(case / "in/words.npy"))
    offsets = [np.load(case / "in/words.lod.npy").tolist()]
    with start(f"lac={case.parents[1]}") as service:
        for wrong in [], [[0, 9999]], [[]], [[3, 1]]:
            request["inputs"][0]["parameters"] = {"lod": wrong}
            assert service.ask("/v2/models/lac/infer", request).status == 400
        request["inputs"][0]["parameters"] = {"lod": offsets}
        [tags] = service.ask("/v2/models/lac/infer", request).json["outputs"]
    assert tags["data"] == np.load(case / "out/0.npy").ravel().tolist()
    assert tags["parameters"] == {"lod": offsets}

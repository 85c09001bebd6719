"""tritonclient gets what the library gives."""

import itertools

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

import skiff
from bench.common.http_load import serving


def inputs_of(binary=True, **arrays):
    made = []
    for name, array in arrays.items():
        made.append(triton.InferInput(name, array.shape, triton.np_to_triton_dtype(array.dtype)))
        made[-1].set_data_from_numpy(array, binary_data=binary)
    return made


with serving("rec=rec", "lookup=lookup", "--threads=1") as server:
    client = triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=8)
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("rec", "1") and not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_config("rec")["input"][0]["data_type"] == "TYPE_FP32"
    [output] = (each["name"] for each in client.get_model_metadata("rec")["outputs"])

    model = skiff.load("rec", threads=1)
    lines = np.random.default_rng(0).uniform(-1, 1, (16, 2, 3, 48, 64)).astype(np.float32)
    for binary_in, binary_out, packing in itertools.product(
        [0, 1], [False, True], [None, "gzip", "deflate"]
    ):
        result = client.infer(
            "rec",
            inputs_of(binary_in, x=lines[0]),
            outputs=[triton.InferRequestedOutput(output, binary_data=binary_out)],
            request_id="mine",
            request_compression_algorithm=packing,
            response_compression_algorithm=packing,
        )
        assert result.get_response()["id"] == "mine"
        np.testing.assert_array_equal(result.as_numpy(output), model(lines[0])[0])

    pending = [client.async_infer("rec", inputs_of(x=x)) for x in lines]
    for x, each in zip(lines, pending, strict=True):
        np.testing.assert_array_equal(each.get_result().as_numpy(output), model(x)[0])

    x, lookup = np.ones((2, 4), np.float32), skiff.load("lookup")
    result = client.infer("lookup", inputs_of(x=x, ids=np.int64([3, 1])))
    for info, expected in zip(lookup.outputs, lookup(x, np.int64([3, 1])), strict=True):
        np.testing.assert_array_equal(result.as_numpy(info.name), expected)
    with pytest.raises(InferenceServerException, match="the model takes INT64"):
        client.infer("lookup", inputs_of(x=x, ids=np.int32([3, 1])))
    client.close()
print("passed")

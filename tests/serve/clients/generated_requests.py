"""Schemathesis finds no request that fails the server, and no answer that its OpenAPI lacks."""

import base64
import json
import subprocess
import sys
import urllib.request
from pathlib import Path

from bench.common.http_load import serving

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]

with serving("lookup=lookup", "colours=colours", "--det=det", "--rec=rec", "--threads=1") as server:
    address = f"http://127.0.0.1:{server.port}"
    schema = json.load(urllib.request.urlopen(f"{address}/openapi.json"))

    def properties(path):
        content = schema["paths"][path]["post"]["requestBody"]["content"]
        return content["application/json"]["schema"]["properties"]

    # Random text is never a picture or an input's name, so some requests get real ones.
    def sometimes(fields, name, *values):
        fields[name] = {"anyOf": [{"enum": values}, fields[name]]}

    sometimes(properties("/ocr"), "file", base64.b64encode(Path("page.png").read_bytes()).decode())
    inputs = properties("/v2/models/{name}/infer")
    sometimes(inputs["inputs"]["items"]["properties"], "name", "x", "ids")
    sometimes(inputs["inputs"]["items"]["properties"], "datatype", "FP32", "INT64")
    Path("schema.json").write_text(json.dumps(schema))
    command = [Path(sys.executable).with_name("schemathesis"), "run", "schema.json"]
    command += [f"--url={address}", f"--checks={','.join(CHECKS)}", "--seed=0", "--max-examples=40"]
    subprocess.run([*command, "--phases=examples,coverage,fuzzing"], check=True)
print("passed")

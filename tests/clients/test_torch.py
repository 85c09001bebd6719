import json

import pytest

PROGRAM = """
import sys, {imports}
model = skiff.load(sys.argv[1])
x = torch.arange(8.0).reshape(4, 2).T
total, following = model(x, torch.tensor([3, 1]))
print((torch.from_dlpack(total) @ torch.eye(4)).tolist())
"""


@pytest.mark.parametrize("imports", ["skiff, torch", "torch, skiff"])
def test_it_takes_pytorchs_tensors_in_either_import_order(client_python, lookup, imports):
    text = client_python("-c", PROGRAM.format(imports=imports), lookup.model)
    assert json.loads(text) == [[30, 33, 36, 39], [11, 14, 17, 20]]

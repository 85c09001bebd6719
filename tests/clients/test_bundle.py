APP = """
import sys
import skiff.as_paddle
import paddle.nn
from paddle import inference
predictor = inference.create_predictor(inference.Config(sys.argv[1]))
print(predictor.run([paddle.to_tensor([[0.0] * 4]), paddle.to_tensor([2])])[0].tolist())
"""


def test_pyinstaller_bundles_the_stand_in(client_python, output_of, lookup, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    # The hub's client would bring along much of this environment, PyTorch included.
    client_python("-m", "PyInstaller", "--exclude-module=huggingface_hub", "app.py")
    text = output_of(tmp_path / "dist/app/app", lookup.model, env={})
    assert text == "[[20.0, 21.0, 22.0, 23.0]]\n"

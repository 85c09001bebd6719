"""Exports models from the code of Paddle's suites, with seeded weights and Paddle's answers.

Usage: python export.py FOLDER [MODEL...]
The folders are laid out as the zoo's are, so its check.py reads them. See docs/models.md.
"""

import importlib.machinery
import sys
import tempfile
import traceback
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import paddle
from paddle import inference

PIR = paddle.__version__.startswith("3")
RANDOM = np.random.default_rng(0)

# The suites import these for training, data sets and plots. No model needs them.
UNNEEDED = """
aistudio_sdk datasets dill faiss fastapi gast huggingface_hub imageio imgaug jieba lap librosa
matplotlib motmetrics mpl_toolkits multiprocess munch natsort numba pandas pycocotools pydantic
rich safetensors sentencepiece seqeval skimage sklearn terminaltables typeguard ujson visualdl
"""


class StandIns:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in UNNEEDED.split() or name.startswith("paddle.fluid"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module):
        pass


def image(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def classifier(name, size=224):
    from paddleclas.ppcls.arch import backbone

    return getattr(backbone, name)(class_num=20), [image(2, 3, size, size)]


def segmenter(name, backbone=None, **options):
    from paddleseg import models

    if backbone:
        options["backbone"] = getattr(models.backbones, backbone)()
    return getattr(models, name)(num_classes=5, **options), [image(2, 3, 128, 160)]


def encoder(name, **options):
    from paddlenlp import transformers

    sizes = {"vocab_size": 500, "hidden_size": 64, "intermediate_size": 128}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4}
    config = getattr(transformers, f"{name}Config")(**sizes, **options)
    return getattr(transformers, f"{name}Model")(config), [RANDOM.integers(0, 500, (2, 24))]


def generator(name, shape, *arguments, **options):
    from ppgan.models import generators

    return getattr(generators, name)(*arguments, **options), [image(*shape)]


def detector(name):
    import ppdet.modeling  # noqa: F401
    import yaml
    from ppdet.core import workspace

    config = yaml.safe_load(Path(__file__).with_name("detectors.yml").read_text())[name]
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        yaml.safe_dump(config | {"num_classes": 4}, file)
        file.flush()
        workspace.load_config(file.name)
    inputs = {"image": image(1, 3, 256, 256), "im_shape": np.float32([[256, 256]])}
    return workspace.create(config["architecture"]), [
        inputs | {"scale_factor": np.float32([[1, 1]])}
    ]


MODELS = {
    "clas-swin-tiny": lambda: classifier("SwinTransformer_tiny_patch4_window7_224"),
    "clas-deit-tiny": lambda: classifier("DeiT_tiny_patch16_224"),
    "clas-efficientnet-b0": lambda: classifier("EfficientNetB0"),
    "clas-shufflenet-v2": lambda: classifier("ShuffleNetV2_x0_5"),
    "clas-mobilevit-xxs": lambda: classifier("MobileViT_XXS", 256),
    "clas-ghostnet": lambda: classifier("GhostNet_x0_5"),
    "clas-pplcnet-v2": lambda: classifier("PPLCNetV2_base"),
    "clas-rexnet": lambda: classifier("ReXNet_1_0"),
    "seg-pp-liteseg": lambda: segmenter("PPLiteSeg", "STDC1"),
    "seg-segformer-b0": lambda: segmenter("SegFormer", "MixVisionTransformer_B0", embedding_dim=64),
    "seg-ocrnet": lambda: segmenter("OCRNet", "HRNet_W18_Small_V1", backbone_indices=[0]),
    "seg-fast-scnn": lambda: segmenter("FastSCNN"),
    "seg-enet": lambda: segmenter("ENet"),
    "nlp-bert": lambda: encoder("Bert"),
    "nlp-roformer": lambda: encoder("RoFormer", embedding_size=64),
    "nlp-albert": lambda: encoder("Albert"),
    "nlp-ernie-m": lambda: encoder("ErnieM"),
    "gan-cyclegan": lambda: generator("ResnetGenerator", (1, 3, 64, 64), 3, 3, 16, "instance"),
    "gan-esrgan": lambda: generator("RRDBNet", (1, 3, 24, 32), 3, 3, 16, 2),
    "gan-ugatit": lambda: generator("ResnetUGATITGenerator", (1, 3, 64, 64), 3, 3, 16, 2, 64, True),
    "gan-lesrcnn": lambda: generator("LESRCNNGenerator", (1, 3, 24, 32)),
    "det-ppyolo": lambda: detector("ppyolo"),
    "det-centernet": lambda: detector("centernet"),
}


def condition(model, inputs):
    """Unties the weights that start as constants, and fits batch norm to the activations."""
    for weight in model.parameters():
        values = weight.numpy()
        if not weight.stop_gradient and values.dtype == np.float32 and values.std() == 0:
            weight.set_value(values + 0.05 * image(*values.shape))
    model.eval()
    for layer in model.sublayers():
        if "BatchNorm" in type(layer).__name__ and hasattr(layer, "_momentum"):
            layer.training, layer._momentum = True, 0.1
    with paddle.no_grad():
        model(*paddle.utils.map_structure(paddle.to_tensor, inputs))
    model.eval()


def export(name, folder):
    paddle.seed(0)
    model, inputs = MODELS[name]()
    condition(model, inputs)
    named = inputs[0] if isinstance(inputs[0], dict) else {"x": inputs[0]}
    specs = {k: paddle.static.InputSpec([None, *v.shape[1:]], v.dtype, k) for k, v in named.items()}
    spec = [specs] if isinstance(inputs[0], dict) else list(specs.values())
    paddle.jit.save(paddle.jit.to_static(model, spec, full_graph=True), str(folder / "model"))

    program = folder / ("model.json" if PIR else "model.pdmodel")
    config = inference.Config(str(program), str(folder / "model.pdiparams"))
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    for part in ["in", "out"]:
        (folder / "cases/0" / part).mkdir(parents=True, exist_ok=True)
    for key in predictor.get_input_names():
        predictor.get_input_handle(key).copy_from_cpu(named[key])
        np.save(folder / f"cases/0/in/{key}.npy", named[key])
    predictor.run()
    for i, key in enumerate(predictor.get_output_names()):
        np.save(folder / f"cases/0/out/{i}.npy", predictor.get_output_handle(key).copy_to_cpu())


if __name__ == "__main__":
    sys.meta_path.append(StandIns())
    for name in sys.argv[2:] or MODELS:
        try:
            export(name, Path(sys.argv[1], name + ("-pir" if PIR else "")))
        except Exception:
            print(f"Paddle cannot export {name}:\n{traceback.format_exc()}", flush=True)

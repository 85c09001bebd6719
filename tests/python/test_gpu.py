import importlib.util

import numpy as np
import pytest

import skiff
from skiff import inference


@pytest.fixture
def torch(needs):
    needs("cuda")
    if importlib.util.find_spec("torch") is None:
        needs("cuda", lacks="PyTorch is not installed")
    return importlib.import_module("torch")


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_gpu_tensors_are_taken_in_any_layout(torch, digits, device):
    model = skiff.load(digits.model, device=device)
    images = torch.from_numpy(digits.images).cuda()
    for batch in images, images.mT.contiguous().mT, images.repeat(1, 2, 1, 1)[:, 1:]:
        np.testing.assert_allclose(model(batch)[0], digits.scores, atol=1e-5)


def test_a_tensor_that_another_stream_is_still_computing_is_waited_for(torch, digits):
    model = skiff.load(digits.model, device="cuda")
    images = torch.from_numpy(digits.images).cuda()
    late = torch.zeros_like(images)
    model(late)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(images)
        np.testing.assert_allclose(model(late)[0], digits.scores, atol=1e-5)


def test_a_predictor_takes_host_and_gpu_arrays(torch, digits):
    config = inference.Config(digits.model)
    config.enable_use_gpu(100, 0)
    predictor = inference.create_predictor(config)
    np.testing.assert_allclose(predictor.run([digits.images])[0], digits.scores, atol=1e-5)
    backwards = torch.from_numpy(digits.images).cuda().flip(0)
    predictor.get_input_handle("image").share_external_data(backwards)
    predictor.run()
    scores = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    np.testing.assert_allclose(scores, digits.scores[::-1], atol=1e-5)

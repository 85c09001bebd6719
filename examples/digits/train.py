"""Train the demo's model with PaddlePaddle 3, and export it beside this file with ten samples.

Usage: pip install paddlepaddle==3.2.2 scikit-learn pillow; python train.py

The data is "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine
Learning Repository), as scikit-learn ships it. The samples come from the part that is held out.
"""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from PIL import Image
from sklearn.datasets import load_digits

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
EPOCHS = 30
BATCH = 32


def block(inputs: int, outputs: int) -> nn.Layer:
    convolution = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(2))


def train(images: np.ndarray, labels: np.ndarray) -> nn.Layer:
    paddle.seed(0)
    random = np.random.default_rng(0)
    network = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(128, 10))
    optimizer = paddle.optimizer.Adam(2e-3, parameters=network.parameters())
    for _ in range(EPOCHS):
        for rows in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            logits = network(paddle.to_tensor(images[rows]))
            nn.functional.cross_entropy(logits, paddle.to_tensor(labels[rows])).backward()
            optimizer.step()
            optimizer.clear_grad()
    classifier = nn.Sequential(network, nn.Softmax())
    classifier.eval()
    return classifier


def main() -> None:
    digits = load_digits()
    pixels = (255 - digits.images[:, None] * 255 / 16).astype(np.uint8)  # Ink is dark.
    images = pixels.astype(np.float32) / 255
    classifier = train(images[:-HELD_OUT], digits.target[:-HELD_OUT])
    signature = [paddle.static.InputSpec([None, 1, 8, 8], "float32", "image")]
    paddle.jit.save(classifier, str(HERE / "model/digits"), signature)
    (HERE / "model/digits.pdiparams.info").unlink(missing_ok=True)

    labels = digits.target[-HELD_OUT:]
    scores = classifier(paddle.to_tensor(images[-HELD_OUT:])).numpy()
    print(f"{np.sum(scores.argmax(axis=1) == labels)} of {HELD_OUT} held-out digits are right")
    firsts = [list(labels).index(digit) for digit in range(10)]
    (HERE / "samples").mkdir(exist_ok=True)
    for digit, row in enumerate(firsts):
        Image.fromarray(pixels[-HELD_OUT:][row, 0]).save(HERE / f"samples/{digit}.png")
    np.save(HERE / "samples/paddle_scores.npy", scores[firsts])


if __name__ == "__main__":
    main()

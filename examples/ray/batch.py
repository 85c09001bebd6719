"""Classify a folder of digit images with Ray Data, and write the labels as Parquet.

Usage: python batch.py MODEL IMAGES OUTPUT [WORKERS]

RAY_ADDRESS names the cluster. Its nodes must see IMAGES and OUTPUT, which may be in a bucket; the
model travels to them as a pickle. Ray runs again whatever a lost worker had not finished.
"""

import sys

import numpy as np
import ray

import skiff


class Classifier:
    def __init__(self, model: skiff.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        [scores] = self.model(batch["image"][:, None].astype(np.float32) / 255)
        return {"path": batch["path"], "label": scores.argmax(axis=1), "score": scores.max(axis=1)}


def main(model: str, images: str, output: str, workers: str = "2") -> None:
    pictures = ray.data.read_images(images, size=(8, 8), mode="L", include_paths=True)
    labels = pictures.map_batches(
        Classifier,
        # Ray gives each worker one CPU, so the model gets one thread.
        fn_constructor_args=[skiff.load(model, threads=1)],
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=int(workers)),
        batch_size=64,
    )
    labels.write_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])

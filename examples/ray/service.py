"""Serve the digits model with Ray Serve, which joins requests that arrive together into a batch.

serve run service:application model=../digits/model
curl --data-binary @../digits/samples/7.png localhost:8000
"""

import asyncio
import io

import numpy as np
from PIL import Image
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import skiff


@serve.deployment(num_replicas=2, max_ongoing_requests=64)
class Digits:
    def __init__(self, model: skiff.Model) -> None:
        self.model = model

    @serve.batch(max_batch_size=32, batch_wait_timeout_s=0.01)
    async def classify(self, images: list[np.ndarray]) -> list[dict[str, float]]:
        # Skiff releases the GIL, so the next batch gathers while this one runs.
        [scores] = await asyncio.to_thread(self.model, np.stack(images)[:, None])
        return [
            {"label": int(row.argmax()), "score": float(row.max()), "batch": len(images)}
            for row in scores
        ]

    async def __call__(self, request: Request) -> JSONResponse:
        # The image is decoded before batching, so that one bad request cannot fail the others.
        try:
            picture = Image.open(io.BytesIO(await request.body())).convert("L").resize((8, 8))
        except (OSError, ValueError, Image.DecompressionBombError):
            return JSONResponse({"error": "the body is not a readable image"}, status_code=400)
        return JSONResponse(await self.classify(np.asarray(picture, np.float32) / 255))


def application(arguments: dict[str, str]) -> serve.Application:
    return Digits.bind(skiff.load(arguments["model"], threads=1))  # type: ignore[attr-defined]

"""The models that the server has loaded, by name."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .. import Ocr, Task
from .._tasks import BatchedModel
from .refusal import Refusal
from .workers import Workers

Pipeline = TypeVar("Pipeline", Ocr, Task)


class TensorModel:
    def __init__(self, name: str, batched: BatchedModel) -> None:
        self.name = name
        self.batched = batched
        self.inputs = batched.inputs
        self.outputs = batched.outputs
        self.workers = Workers(name, batched.concurrency)


class Reader(Generic[Pipeline]):
    """OCR or a task, which both take the pages of a file."""

    def __init__(self, name: str, pipeline: Pipeline) -> None:
        self.pipeline: Pipeline = pipeline
        # The spare workers decode and encode, while the others keep the device busy.
        self.workers = Workers(name, pipeline.concurrency + 1 + pipeline.concurrency // 4)
        self.pages_done = 0


@dataclass
class Catalog:
    models: dict[str, TensorModel] = field(default_factory=dict)
    tasks: dict[str, Reader[Task]] = field(default_factory=dict)
    ocr: Reader[Ocr] | None = None
    visualize: bool = True  # Whether /ocr sends pictures to a client that does not say.

    def readers(self) -> list[Reader[Ocr] | Reader[Task]]:
        return [*([self.ocr] if self.ocr else []), *self.tasks.values()]

    def is_idle(self) -> bool:
        return not any(each.workers.accepted for each in [*self.models.values(), *self.readers()])

    def model(self, name: str, version: str = "1") -> TensorModel:
        if name not in self.models:
            raise Refusal(404, f"there is no model '{name}' among {list(self.models)}")
        if version != "1":
            raise Refusal(404, f"the model '{name}' has only the version 1")
        return self.models[name]

    def task(self, name: str) -> Reader[Task]:
        if name not in self.tasks:
            raise Refusal(404, f"there is no task '{name}' among {list(self.tasks)}")
        return self.tasks[name]

    def ocr_reader(self) -> Reader[Ocr]:
        if self.ocr is None:
            raise Refusal(404, "the server was started without OCR: see --det and --rec")
        return self.ocr

import asyncio
import importlib
from collections.abc import Iterable, Sequence
from typing import Any

from mlserver import MLModel
from mlserver.errors import MLServerError
from mlserver.types import (
    InferenceRequest,
    InferenceResponse,
    MetadataModelResponse,
    MetadataTensor,
    Parameters,
    RequestInput,
    ResponseOutput,
)
from mlserver.utils import get_model_uri

from tensorflow_ckpt_ops._versions.following import LiveModel, follow
from tensorflow_ckpt_ops.mlserver import _prometheus
from tensorflow_ckpt_ops.mlserver._errors import cause_of, status_of
from tensorflow_ckpt_ops.mlserver._tensors import inputs_of, metadata_of, outputs_of


def import_and_follow(directory: str, imports: Iterable[str] = (), **options: Any) -> LiveModel:
    for module in imports:
        importlib.import_module(module)
    return follow(directory, **options)


class Runtime(MLModel):
    """Follows the directory in the model's `uri`.

    Its `extra` parameters are the options of `ckpt.follow`, and `imports`, which lists the modules
    that define the model's classes.
    """

    _live: LiveModel | None = None

    async def load(self) -> bool:
        directory, options = await get_model_uri(self.settings), self.settings.parameters.extra
        self._live = await asyncio.to_thread(import_and_follow, directory, **options or {})
        _prometheus.served[self.name, self.version or ""] = self._live
        return True

    async def unload(self) -> bool:
        if self._live is not None:
            # A reload has already put its own model under this name.
            if _prometheus.served.get(labels := (self.name, self.version or "")) is self._live:
                del _prometheus.served[labels]
            await asyncio.to_thread(self._live.close)
        return True

    async def metadata(self) -> MetadataModelResponse:
        """Of the version that serves now, unless the model's settings list the tensors."""
        metadata = await super().metadata()
        if self.ready and self._live is not None:
            inputs, outputs = await asyncio.to_thread(self._tensors)
            metadata.inputs = metadata.inputs or inputs
            metadata.outputs = metadata.outputs or outputs
        return metadata

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        return await asyncio.to_thread(self._respond, payload)

    def _tensors(self) -> tuple[list[MetadataTensor], list[MetadataTensor]]:
        assert self._live is not None
        with self._live.pinned() as model:
            return metadata_of(model)

    def _answer(self, given: Sequence[RequestInput]) -> tuple[list[ResponseOutput], int]:
        """With the number of the version that gave it."""
        assert self._live is not None
        with self._live._in_use() as replica:
            result = replica(inputs_of(given, replica.model))
            return outputs_of(result, replica.model), replica.manifest.number

    def _respond(self, request: InferenceRequest) -> InferenceResponse:
        try:
            outputs, version = self._answer(request.inputs)
        except Exception as error:
            raise MLServerError(cause_of(error), status_of(error)) from None
        named = {output.name: output for output in outputs}
        wanted = [output.name for output in request.outputs or outputs]
        if unknown := [name for name in wanted if name not in named]:
            raise MLServerError(f"the model has no output {unknown[0]!r}, but {list(named)}")
        return InferenceResponse(
            model_name=self.name,
            outputs=[named[name] for name in wanted],
            parameters=Parameters(version=version),
        )

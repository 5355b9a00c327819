import asyncio
import importlib
from http import HTTPStatus
from typing import Any

import keras
import tensorflow as tf
from mlserver import MLModel
from mlserver.errors import MLServerError
from mlserver.types import InferenceRequest, InferenceResponse, Parameters
from mlserver.utils import get_model_uri

from tensorflow_ckpt_ops._versions.following import follow
from tensorflow_ckpt_ops.mlserver import _prometheus
from tensorflow_ckpt_ops.mlserver._tensors import inputs_of, outputs_of

_BAD_REQUESTS = ValueError, TypeError, LookupError, OverflowError, tf.errors.InvalidArgumentError


def _takes_dict(model: keras.Model) -> bool:
    shapes = (model.get_build_config() or {}).get("input_shape")
    return isinstance(getattr(model, "input", shapes), dict)


class Runtime(MLModel):
    """Follows the directory in the model's `uri`.

    Its `extra` parameters are the options of `ckpt.follow`, and `imports`, which lists the modules
    that define the model's classes.
    """

    async def load(self) -> bool:
        options = dict(self.settings.parameters.extra or {})
        for module in options.pop("imports", ()):
            importlib.import_module(module)
        directory = await get_model_uri(self.settings)
        self._live = await asyncio.to_thread(follow, directory, **options)
        with self._live.pinned() as model:
            self._takes_dict = _takes_dict(model)
        _prometheus.served[self.name, self.version or ""] = self._live
        return True

    async def unload(self) -> bool:
        # A reload has already put its own model under this name.
        if _prometheus.served.get(labels := (self.name, self.version or "")) is self._live:
            del _prometheus.served[labels]
        await asyncio.to_thread(self._live.close)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        return await asyncio.to_thread(self._respond, payload)

    def _answer(self, inputs: Any) -> tuple[Any, int]:
        return self._live._answer(inputs)

    def _respond(self, request: InferenceRequest) -> InferenceResponse:
        try:
            result, version = self._answer(inputs_of(request.inputs, self._takes_dict))
        except _BAD_REQUESTS as error:
            raise MLServerError(f"{type(error).__name__}: {error}") from None
        except tf.errors.OpError as error:
            raise MLServerError(error.message, HTTPStatus.SERVICE_UNAVAILABLE) from None
        wanted = {output.name for output in request.outputs or ()}
        return InferenceResponse(
            model_name=self.name,
            outputs=[each for each in outputs_of(result) if not wanted or each.name in wanted],
            parameters=Parameters(version=version),
        )

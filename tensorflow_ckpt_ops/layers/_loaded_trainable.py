"""The layer that takes the place of Keras's Embedding in `load_model(trainable=True)`."""

from typing import Any

from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops.layers._loaded import LikeKeras, StandIn, filed_as_stock
from tensorflow_ckpt_ops.layers._trainable import TrainableEmbedding, row_optimizer


@filed_as_stock
class LoadedTrainableEmbedding(LikeKeras, TrainableEmbedding):
    """An id past `input_dim` is a new key, where Keras's Embedding would refuse it."""

    def __init__(self, *args: Any, input_dim: int, mask_zero: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.input_dim, self.output_dim = input_dim, self._row_shape()[0]
        self.supports_masking = self.mask_zero = mask_zero

    def _row_count(self) -> int:
        return int(self.input_dim)

    def _meets_other_rule(self, optimizer: Any) -> None:
        raise ValueError(
            f"the rows of layer {self.name!r} were set up for the optimizer that the model was "
            f"saved with, and cannot follow this {type(optimizer).__name__}. Give ckpt.load_model "
            "the rows' optimizer as `trainable`."
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "input_dim": self.input_dim, "mask_zero": self.mask_zero}


class Embedding(StandIn, LoadedTrainableEmbedding):
    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Embedding":
        for name in ("embeddings_regularizer", "embeddings_constraint"):
            if config.get(name) is not None:
                raise ValueError(
                    f"layer {config['name']!r} has an {name}, which rows on disk cannot train with"
                )
        sizes = {"input_dim": config["input_dim"], "dim": config["output_dim"]}
        kept = cls._kept(config) | {"trainable": config.get("trainable", True)}
        return cls(optimizer="sgd", key_dtype="int64", **sizes, **kept)

    def _open(self, base: Any, stored: Any) -> None:
        pass

    def _checkpointed_children(self) -> dict[str, Any]:
        return {}

    def become_loaded(self, reader: CheckpointReader, archive: Any, optimizer: Any) -> None:
        rows = reader[self._noted_name()]
        self.__class__ = LoadedTrainableEmbedding
        self._rows.options["optimizer"] = row_optimizer(optimizer)
        self._rows.open(rows)

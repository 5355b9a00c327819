"""The hooks of SavedModel's object graph, which has no public way to extend it."""

import weakref
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import tensorflow as tf
from google.protobuf import wrappers_pb2

# Stock's tables save an initializer, and ask it for a name, only if it has this base.
from tensorflow.python.ops.lookup_ops import TableInitializerBase

# Without it, an object comes back from a SavedModel as a bag of functions. Without the
# saver, all of its state would pass through memory on its way to a checkpoint.
from tensorflow.python.saved_model.registration import (
    register_checkpoint_saver,
    register_serializable,
)

# A resource's initializer is traced for the SavedModel, and must then read the saved data.
from tensorflow.python.saved_model.save_context import in_save_context
from tensorflow.python.trackable.base import Trackable

__all__ = [
    "Resource",
    "Revivable",
    "RevivableResource",
    "SavesChildren",
    "TableInitializer",
    "Trackable",
    "in_save_context",
    "register_checkpoint_saver",
    "register_serializable",
]


class SavesChildren:
    """Gives a Trackable children that a SavedModel holds, and a tf.train.Checkpoint does not."""

    def _saved_children(self, cache: Any) -> Mapping[str, Any]:
        """`cache` is a mapping that lives as long as the save, or None."""
        return {}

    def _checkpointed_children(self) -> Mapping[str, Any]:
        """The other way round."""
        return {}

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = dict(super()._trackable_children(save_type, **kwargs))  # type: ignore[misc]
        if save_type == "savedmodel":
            children |= self._saved_children(kwargs.get("cache"))
        else:
            children |= self._checkpointed_children()
        return children


class CopiedForSaving:
    """An asynchronous checkpoint saves a copy, which it takes before `save` returns."""

    def _copy_for_saving(self, earlier: Any) -> Any:
        """After the first time, this runs in a tf.function and must fill the earlier copy."""
        raise NotImplementedError

    def _copy_trackable_to_cpu(self, object_map: Any) -> None:
        object_map[self] = self._copy_for_saving(object_map.get(self))


def answer_to_name(owner: Any, name: str, child: Trackable) -> None:
    """A checkpoint that has such a child restores into this one, but none is saved with it."""
    look_up, live = type(owner)._lookup_dependency, weakref.ref(owner)

    def lookup_dependency(wanted: str, *args: Any) -> Any:
        found = look_up(live(), wanted, *args)
        return child if found is None and wanted == name else found

    vars(owner)["_lookup_dependency"] = lookup_dependency


class Revivable(SavesChildren):
    """A registered Trackable that comes back from a SavedModel as its own class."""

    _REVIVED_WITH: ClassVar[tuple[str, ...]]
    """The children that `_revive` gets, where they were saved."""

    def _saved_state(self) -> str:
        raise NotImplementedError

    @classmethod
    def _revive(cls, state: str, children: Mapping[str, Any]) -> Self:
        raise NotImplementedError

    def _serialize_to_proto(self, **kwargs: Any) -> Any:
        return wrappers_pb2.StringValue(value=self._saved_state())

    def _deserialization_dependencies(self, children: Mapping[str, Any]) -> dict[str, Any]:
        return {name: children[name] for name in self._REVIVED_WITH if name in children}

    @classmethod
    def _deserialize_from_proto(
        cls, proto: Any, dependencies: Mapping[str, Any], **kwargs: Any
    ) -> Self:
        proto.Unpack(state := wrappers_pb2.StringValue())
        return cls._revive(state.value, dependencies)

    def _add_trackable_child(self, name: str, value: Any) -> None:
        """Drops the restored functions and files, which the revived object does not need."""


class Resource(SavesChildren, tf.saved_model.experimental.TrackableResource):
    """A resource on the CPU, whose handle its owner makes."""

    def __init__(self) -> None:
        super().__init__(device="CPU")

    @classmethod
    def _resource_type(cls) -> str:
        """ParameterServerStrategy replaces any resource whose class has a stock table's name."""
        return f"Ckpt{cls.__name__}"

    def _adopt(self, handle: tf.Tensor) -> None:
        """The public `resource_handle` cannot be set."""
        self._resource_handle = handle

    def _through(self, handle: tf.Tensor) -> Self:
        """A passing view of this object, whose ops take another handle."""
        view = object.__new__(type(self))
        view.__dict__.update(self.__dict__, _resource_handle_value=handle)
        return view


class RevivableResource(Revivable, Resource):
    """One that comes back from a SavedModel as its own class."""


class TableInitializer(SavesChildren, TableInitializerBase):
    """An initializer that stock's tables accept."""

    @property
    def _shared_name(self) -> str:
        # Stock's table then takes a random name, and so never meets an older table's contents.
        return ""

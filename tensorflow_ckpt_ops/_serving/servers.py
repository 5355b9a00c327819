"""The servers that `devices` names, which serve shares of a table's stored rows."""

import contextlib
import contextvars
import re
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tensorflow_ckpt_ops._private.tensorflow_names import connected_cluster

Addresses = tuple[str, ...]
_loading_onto: contextvars.ContextVar[Addresses] = contextvars.ContextVar("servers", default=())


def _address_of(device: str) -> str:
    if not device.startswith("/"):
        if not re.fullmatch(r"[^/,]+:[0-9]+", address := device.removeprefix("grpc://")):
            raise ValueError(f'a device is like "/job:ps/task:0" or "HOST:PORT", not {device!r}')
        return address
    spec = tf.DeviceSpec.from_string(device)
    cluster = connected_cluster()
    cluster = cluster or tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
    try:
        return str(cluster.task_address(spec.job, spec.task or 0))
    except ValueError:
        raise ValueError(
            f"{device!r} is not in the cluster {cluster.as_dict()}. Set TF_CONFIG, connect to the "
            'cluster, or name the server as "HOST:PORT".'
        ) from None


def addresses_of(devices: Sequence[str] | None) -> Addresses:
    if devices is None:
        return ()
    if isinstance(devices, str) or not len(devices):
        raise ValueError(f"devices must be a list of at least one name; got {devices!r}")
    return tuple(map(_address_of, devices))


@contextlib.contextmanager
def loading_onto(servers: Addresses) -> Iterator[None]:
    """For the tables of a model that is built meanwhile."""
    token = _loading_onto.set(servers)
    try:
        yield
    finally:
        _loading_onto.reset(token)


def servers_of_new_table() -> Addresses:
    return _loading_onto.get()

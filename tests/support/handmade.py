"""Writes the files that no stock writer will: big-endian, inconsistent or sparse ones."""

import json
import struct
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleEntryProto, BundleHeaderProto


def _crc_table():
    table = list(range(256))
    for _ in range(8):
        table = [(crc >> 1) ^ (0x82F63B78 * (crc & 1)) for crc in table]
    return table


_TABLE = _crc_table()


def crc32c(data, crc=0):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc = _TABLE[(crc ^ byte) & 255] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


def masked_crc(data):
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def table_bytes(items):
    """A sorted table with these keys and values in one block."""
    out = bytearray()

    def add_block(entries):
        block = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries)
        block += struct.pack("<II", 0, 1)
        handle = varint(len(out)) + varint(len(block))
        out.extend(block + b"\0" + struct.pack("<I", masked_crc(block + b"\0")))
        return handle

    data = add_block(items)
    handles = add_block([]) + add_block([(items[-1][0], data)])
    return bytes(out) + handles.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)


def entry(dtype, shape, **fields):
    proto = BundleEntryProto(**fields)
    proto.dtype = dtype if isinstance(dtype, int) else dtype.as_datatype_enum
    for dim in shape:
        proto.shape.dim.add(size=dim)
    return proto


def write_index(prefix, entries, num_shards=1, min_consumer=0, **header):
    version = {"producer": 1, "min_consumer": min_consumer}
    items = {"": BundleHeaderProto(num_shards=num_shards, version=version, **header), **entries}
    rows = sorted(
        (key.encode(errors="surrogateescape"), proto.SerializeToString())
        for key, proto in items.items()
    )
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{prefix}.index").write_bytes(table_bytes(rows))
    return str(prefix)


def write_big_endian(prefix, tensors):
    data, entries = b"", {}
    for name, value in tensors.items():
        value = np.asarray(value)
        if value.dtype == object:
            lengths = b"".join(struct.pack(">I", len(text)) for text in value.flat)
            rest = struct.pack(">I", masked_crc(lengths)) + b"".join(value.flat)
            stored, summed = (
                b"".join(varint(len(text)) for text in value.flat) + rest,
                lengths + rest,
            )
        else:
            part = value.itemsize // (2 if value.dtype.kind == "c" else 1)
            stored = summed = np.frombuffer(value.tobytes(), f"u{part}").byteswap().tobytes()
        dtype = tf.string if value.dtype == object else tf.as_dtype(value.dtype)
        entries[name] = entry(
            dtype, value.shape, offset=len(data), size=len(stored), crc32c=masked_crc(summed)
        )
        data += stored
    write_index(prefix, entries, endianness=BundleHeaderProto.BIG)
    Path(f"{prefix}.data-00000-of-00001").write_bytes(data)
    return str(prefix)


def write_safetensors_bytes(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return str(path)

"""Serves an export in a process that has no plugin, through the loader of TensorFlow Serving.

Run as a script, it answers the pickled inputs in one file with outputs in another.
"""

import pickle
import subprocess
import sys
from pathlib import Path


def served(directory, inputs):
    """The outputs of the default signature by name, and the private memory that serving added."""
    request, answer = Path(f"{directory}.request"), Path(f"{directory}.answer")
    request.write_bytes(pickle.dumps(inputs))
    subprocess.run(
        [sys.executable, "-P", __file__, directory, request, answer], check=True, timeout=250
    )
    return pickle.loads(answer.read_bytes())


def _private_bytes():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def _serve(directory, request, answer):
    import ctypes

    import numpy as np
    import tensorflow as tf
    from tensorflow.core.protobuf import meta_graph_pb2

    class Bytes(ctypes.Structure):
        _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))

    class Output(ctypes.Structure):
        _fields_ = (("operation", ctypes.c_void_p), ("index", ctypes.c_int))

    library, pointer = (
        ctypes.CDLL(tf.sysconfig.get_lib() + "/libtensorflow_cc.so.2"),
        ctypes.c_void_p,
    )

    def c(name, *arguments, returns=pointer):
        (function := getattr(library, f"TF_{name}")).restype = returns
        result = function(*arguments)
        return pointer(result) if returns is pointer else result

    def check():
        assert c("GetCode", status, returns=ctypes.c_int) == 0, c(
            "Message", status, returns=ctypes.c_char_p
        )

    def output(info):
        name, index = info.name.split(":")
        return Output(c("GraphOperationByName", graph, name.encode()), int(index))

    def tensor(info, values):
        dtype = tf.as_dtype(info.dtype)
        size, dims = (
            24 if dtype == tf.string else dtype.size,
            (ctypes.c_int64 * values.ndim)(*values.shape),
        )
        made = c(
            "AllocateTensor", info.dtype, dims, values.ndim, ctypes.c_size_t(values.size * size)
        )
        if dtype != tf.string:
            ctypes.memmove(
                c("TensorData", made), values.astype(dtype.name).tobytes(), values.size * size
            )
        for i, text in enumerate(values.flat if dtype == tf.string else []):
            c("StringInit", place := pointer(c("TensorData", made).value + 24 * i))
            c("StringCopy", place, text, ctypes.c_size_t(len(text)))
        return made

    before, inputs = _private_bytes(), pickle.loads(Path(request).read_bytes())
    status, graph, meta = c("NewStatus"), c("NewGraph"), c("NewBuffer")
    tags = (ctypes.c_char_p * 1)(b"serve")
    session = c(
        "LoadSessionFromSavedModel",
        c("NewSessionOptions"),
        None,
        directory.encode(),
        tags,
        1,
        graph,
        meta,
        status,
    )
    check()
    held = Bytes.from_address(meta.value)
    signature = meta_graph_pb2.MetaGraphDef.FromString(
        ctypes.string_at(held.data, held.size)
    ).signature_def["serving_default"]
    feeds, fetches = [signature.inputs[name] for name in inputs], dict(signature.outputs)
    given = (pointer * len(feeds))(*map(tensor, feeds, inputs.values()))
    results = (pointer * len(fetches))()
    ends = [(Output * len(infos))(*map(output, infos)) for infos in (feeds, fetches.values())]
    c(
        "SessionRun",
        session,
        None,
        ends[0],
        given,
        len(feeds),
        ends[1],
        results,
        len(fetches),
        None,
        0,
        None,
        status,
    )
    check()
    outputs = {}
    for (name, info), result in zip(fetches.items(), map(pointer, results), strict=True):
        data = ctypes.string_at(
            c("TensorData", result), c("TensorByteSize", result, returns=ctypes.c_size_t)
        )
        outputs[name] = np.frombuffer(data, tf.as_dtype(info.dtype).as_numpy_dtype)
    assert "_ckpt_ops" not in Path("/proc/self/maps").read_text()
    Path(answer).write_bytes(pickle.dumps((outputs, _private_bytes() - before)))


if __name__ == "__main__":
    _serve(*sys.argv[1:])

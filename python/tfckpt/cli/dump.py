"""Write a tensor as an XLA text literal, or as a .npy file."""

import argparse
import io
import os
import re
import sys

import numpy as np

import tfckpt
from tfckpt._dtypes import native_dtype
from tfckpt.cli import inputs, output

EXAMPLE = "tfckpt dump run user_emb -o user_emb.npy"
_BINARY_NAME = re.compile(
    r"\.(npz|safetensors|index|data-\d+-of-\d+|ckpt|pb|h5|hdf5|keras|pt|pth|pkl|bin|gz|zip)$", re.I
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser)
    inputs.add_name(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="-", help="by default, standard output"
    )


def _npy_layout(array: tfckpt.Array) -> tuple[str, bytes]:
    """The dtype to write and the file's header. Types that NumPy lacks are widened exactly."""
    dtype = native_dtype(array.dtype)
    header = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return str(array.dtype_name if dtype == array.dtype else dtype.name), header.getvalue()


def run(options: argparse.Namespace) -> int:
    if ending := _BINARY_NAME.search(options.output):
        raise ValueError(
            f"dump writes text or .npy, not {ending[0]}; `tfckpt extract` writes a checkpoint"
        )
    if options.output == "-" and sys.__stdout__ is None:
        raise ValueError("standard output is closed; name a file with -o")
    array = inputs.open_checkpoint(options.path, options.verify)[options.name]
    path = None if options.output == "-" else os.fsencode(options.output)
    with output.progress("Writing", array.size, wanted=path is not None) as advance:
        if path is not None and path.lower().endswith(b".npy"):
            array._native.write_raw(array._position, *_npy_layout(array), path, advance)
        else:
            array._native.write_text_literal(
                array._position, path, sys.stdout.buffer.write, advance
            )
    return 0

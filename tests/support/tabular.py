"""Packs files with the command, and reads the result back."""

import re
import shlex

import numpy as np

import tfckpt
from support.values import assert_same


def assert_packed(prefix, keys, values):
    """`keys` is None for a table without any."""
    packed = tfckpt.open(prefix)
    assert_same(packed["values"][:], values)
    if keys is None:
        assert "keys" not in packed
    else:
        table = tfckpt.open_table(prefix)
        assert list(table) == np.asarray(keys, object).tolist()
        assert_same(table.lookup(np.asarray(keys, object).tolist()[::-1]), values[::-1])


def options_in(message):
    """Each run of options that a message of the command advises, as arguments."""
    value = (
        r"(?!(?:for|or|if|to|and|takes|reads|gives|chooses)\b)(?:'[^']*'|[^ ;,-][^ ;]*(?<![.,\n]))"
    )
    runs = re.findall(rf"(?: --[a-z-]+(?: {value})?)+", message)
    return [shlex.split(run) for run in runs]

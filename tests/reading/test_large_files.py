"""Read paths that only files and results of some size take."""

from pathlib import Path

import numpy as np
import pytest

import tfckpt
from support.faces import both_faces
from support.values import assert_same
from support.writers import write_v2

ROWS = 1 << 16


@pytest.fixture
def large(tmp_path, rng):
    """16 MiB, which takes 256 page faults to map."""
    values = rng.random((ROWS, 64), np.float32)
    return write_v2(tmp_path / "large", {"m": values}), values


def mapped_kilobytes(prefix):
    mappings = Path("/proc/self/smaps").read_text(errors="replace").split(f"{prefix}.data")[1:]
    return sum(int(fields.split("Rss:")[1].split()[0]) for fields in mappings)


@both_faces
@pytest.mark.parametrize("span", [ROWS, 500], ids=["scattered", "merged into one read"])
def test_rows_come_from_the_mapping_once_it_pays(face, span, large, rng):
    prefix, values = large
    tensor, mapped = face.open(prefix)["m"], []
    for ids in rng.integers(0, span, (7, 100)):
        assert_same(tensor[ids], values[ids])
        mapped.append(mapped_kilobytes(prefix) > 0)
    assert mapped[:2] + mapped[-2:] == [False, False, True, True]


def test_a_large_array_is_aligned_and_outlives_its_checkpoint(large):
    prefix, values = large
    with tfckpt.open(prefix) as checkpoint:
        array = np.asarray(checkpoint["m"])
    assert array.ctypes.data % 64 == 0
    assert array.flags.c_contiguous
    array += 1
    assert_same(array, values + 1)

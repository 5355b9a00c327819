"""Memory stays bounded on files whose shape works against it."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import private_bytes, run_python
from support.handmade import write_safetensors_bytes
from support.writers import write_v2


def added_peak(*arguments):
    """The bytes that a command adds to the peak of a process that has the library loaded."""
    code = """
        import sys
        from pathlib import Path
        from tfckpt._loader import native_module
        from tfckpt.cli.main import main

        def peak():
            return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

        native_module()
        before = peak()
        assert main(sys.argv[1:]) == 0
        print((peak() - before) * 1024)
    """
    return int(run_python(code, *arguments).split()[-1])


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Short strings, and then 200 MB in long ones."""
    strings = np.array([b"a"] * 1_000_000 + [b"x" * 2_000_000] * 100, object)
    return write_v2(tmp_path_factory.mktemp("uneven") / "c", {"s": strings})


@pytest.mark.parametrize("command", ["verify {}", "show {} s", "diff {} {}", "extract {} s -o {}2"])
def test_long_strings_after_short_ones(command, uneven):
    assert added_peak(*command.replace("{}", uneven).split()) < 90e6


def test_the_same_in_a_dataset(uneven):
    before, sizes = private_bytes(), []
    for row in ckpt.CheckpointDataset(uneven, "s").skip(999_990):
        sizes.append(int(tf.strings.length(row)))
        assert private_bytes() - before < 90e6
    assert sizes == [1] * 10 + [2_000_000] * 100


def test_a_header_of_many_tensors(tmp_path):
    count = 200_000
    header = {
        f"layer_{i}/kernel": {"dtype": "U8", "shape": [1], "data_offsets": [i, i + 1]}
        for i in range(count)
    }
    path = write_safetensors_bytes(tmp_path / "m.safetensors", header, bytes(range(200)) * 1000)
    assert added_peak("show", path, "layer_7/kernel") < 450 * count
    assert ckpt.CheckpointReader(path).read("layer_199999/kernel") == [199]

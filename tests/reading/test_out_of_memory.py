"""Running out of memory is a LimitError, wherever it happens."""

import numpy as np

from support.environment import run_python
from support.writers import write_v2


def test_every_allocation(tmp_path):
    tensors = {"m": np.zeros((2, 1 << 20), np.int8), "text": np.array([bytes(1 << 20)], object)}
    tensors["long"] = np.array([bytes(150 << 20)], object)
    code = """
        import resource, sys
        import numpy as np
        import tfckpt
        from tfckpt.cli.main import main
        checkpoint = tfckpt.open(sys.argv[1], mmap=False)
        m, many = checkpoint["m"], np.zeros(100_000, int)
        m[[0, 1]]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), -1))
        for read in [
            lambda: m[many],
            lambda: m[many, 1:],
            lambda: checkpoint["text"][many],
            lambda: checkpoint["long"][0],
            lambda: next(checkpoint["long"].chunks()),
        ]:
            try:
                read()
            except tfckpt.LimitError:
                print("limit")
        print(m[1, :2], main(["verify", sys.argv[1]]))
    """
    assert run_python(code, write_v2(tmp_path / "c", tensors)) == "limit\n" * 5 + "[0 0] 2\n"

import pytest

from support.handmade import crc32c
from tfckpt._loader import native_checkpoint


@pytest.mark.parametrize("portable", [False, True], ids=["chosen", "portable"])
def test_against_a_bytewise_crc(portable, rng):
    native_checkpoint()
    from tfckpt import _native

    assert _native.crc32c(0, b"123456789", portable) == 0xE3069283
    for size in [*range(20), 4096, 16319, 16320, 16321, 50_001]:
        data, start = rng.bytes(size), int(rng.integers(2**32))
        assert _native.crc32c(start, data, portable) == crc32c(data, start)

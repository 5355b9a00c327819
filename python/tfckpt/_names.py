"""Tensor names, which are arbitrary bytes, as str and back."""

Name = str | bytes


def encode(name: Name) -> bytes:
    if isinstance(name, str):
        return name.encode("utf-8", "surrogateescape")
    if isinstance(name, bytes):
        return name
    raise TypeError(f"a tensor's name is a str or bytes, not {type(name).__name__}")


def decode(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")

"""What the commands take: checkpoints, indices, and numbers in a form to compute with."""

import argparse
import re
from typing import Any

from numpy.typing import NDArray

import tfckpt
from tfckpt._dtypes import native_dtype
from tfckpt._versions import Directory


def add_path(parser: argparse.ArgumentParser, name: str = "PATH") -> None:
    parser.add_argument(name.lower(), metavar=name, help="a prefix, file or directory")


def add_name(parser: argparse.ArgumentParser) -> None:
    meaning = "a key, object path or variable's name; by default, the only tensor"
    parser.add_argument("name", metavar="NAME", nargs="?", default="", help=meaning)


def add_destination(parser: argparse.ArgumentParser, endings: str = ".safetensors") -> None:
    meaning = f"the new checkpoint's prefix, or a name that ends in {endings}"
    parser.add_argument("-o", "--output", metavar="PREFIX", required=True, help=meaning)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_no_verify(parser: argparse.ArgumentParser) -> None:
    meaning = "read tensors without checking their checksums"
    parser.add_argument("--no-verify", dest="verify", action="store_false", help=meaning)


def open_checkpoint(path: str, verify: bool = True) -> tfckpt.Checkpoint:
    # Commands read in order, where a mapping only swells the process.
    try:
        return tfckpt.open(path, verify, mmap=False)
    except (OSError, ValueError):
        if Directory.holds_versions(re.sub(r"version-[0-9]+\.json$", ".", path)):
            raise ValueError(
                f"{path!r} holds the versions of a model; `tfckpt versions` lists them"
            ) from None
        raise


def parse_index(text: str) -> tuple[Any, ...]:
    """Parses integers, slices, `...` and `None`. Nothing is evaluated."""
    inner = re.sub(r"^\[(.*)\]$", r"\1", text.strip()).strip().removesuffix(",")
    terms: list[Any] = []
    for term in inner.split(",") if inner else []:
        parts = [part.strip() for part in term.split(":")]
        if parts in (["..."], ["None"]):
            terms.append(... if parts == ["..."] else None)
        elif (
            len(parts) <= 3
            and parts != [""]
            and all(re.fullmatch(r"([+-]?[0-9]+)?", part) for part in parts)
        ):
            numbers = [int(part) if part else None for part in parts]
            terms.append(numbers[0] if len(numbers) == 1 else slice(*numbers))
        else:
            raise ValueError(
                f"{term.strip()!r} is not an integer, a slice or ...; an INDEX looks like 10:20,::2"
            )
    return tuple(terms)


def native_numbers(values: NDArray[Any]) -> NDArray[Any]:
    """The same values in one of NumPy's own types."""
    return values.astype(native_dtype(values.dtype), copy=False)

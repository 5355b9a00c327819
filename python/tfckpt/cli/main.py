"""Looks inside the files of TensorFlow, Keras, NumPy, safetensors and PyTorch, and packs tables."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import tfckpt
from tfckpt._loader import native_module
from tfckpt.cli import average, diff, dump, extract, inputs, ls, pack, show, verify, versions
from tfckpt.cli.output import complain

_EXIT_CODES = "Exits with 0 for success, 1 for damage or differences, and 2 for a bad call or path."
_EXPECTED = (OSError, LookupError, ValueError, NotImplementedError, MemoryError, ImportError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tfckpt", description=__doc__, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=tfckpt.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (ls, show, dump, extract, pack, average, verify, diff, versions):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        if module not in (ls, verify, versions):
            inputs.add_no_verify(command)
        command.set_defaults(run=module.run)
    return parser


def _load_quietly() -> None:
    """TensorFlow's library prints banners as it loads, and no setting stops the one on CUDA."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        native_module()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _replace_closed_streams() -> None:
    """Otherwise the next file to be opened would take a closed stream's place."""
    for descriptor, name in enumerate(["stdin", "stdout", "stderr"]):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))


def _run(arguments: Sequence[str]) -> int:
    # The space keeps argparse from taking an index such as "-3:" for an option.
    spaced = [f" {word}" if re.match(r"-\d+[:,]", word) else word for word in arguments]
    options = _parser().parse_args(spaced)
    _load_quietly()
    code: int = options.run(options)
    sys.stdout.flush()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    _replace_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:
        # Python would try to flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except _EXPECTED as error:
        message = error.args[0] if isinstance(error, KeyError) else str(error) or "out of memory"
        complain(message)
        return 1 if isinstance(error, tfckpt.DataLossError) else 2

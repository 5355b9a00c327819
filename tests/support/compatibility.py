"""What users' programs depend on. Run as a script, it records that in tests/released/.

python -m support.compatibility      # from tests/, after adding an op or an argument
"""

import inspect
import json
import re
from pathlib import Path

from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.framework import op_def_registry

import tensorflow_ckpt_ops as ckpt
import tfckpt
from tensorflow_ckpt_ops._reading.load_checkpoint import NumpyReader
from tensorflow_ckpt_ops._runtime.library import ops
from tfckpt.cli.main import _parser

RELEASED = Path(__file__).resolve().parents[1] / "released"


def op_definitions():
    names = sorted(
        f"Ckpt>{name[5:].title().replace('_', '')}"
        for name in dir(ops)
        if re.fullmatch(r"ckpt_\w+(?<!_eager_fallback)", name)
    )
    return OpList(op=[op_def_registry.get(name) for name in names])


def _parameters(function):
    return [
        str(p.replace(annotation=p.empty)).replace("=", " = ", p.kind is p.KEYWORD_ONLY)
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Each public name's parameters, where "name = default" is a keyword-only one."""
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (ckpt, ckpt.layers, tfckpt)
        for name in module.__all__
    }
    found = {}
    for name, value in {**public, "load_checkpoint()": NumpyReader}.items():
        found[name] = _parameters(value) if inspect.isfunction(value) else []
        ours = [
            base
            for base in getattr(value, "__mro__", [])
            if base.__module__.startswith(("tensorflow_ckpt_ops", "tfckpt"))
        ]
        for member in {member for base in ours for member in vars(base)}:
            attribute = getattr(value, member, None)
            if inspect.isfunction(attribute) and (
                not member.startswith("_") or member.endswith("__")
            ):
                found[f"{name}.{member}"] = _parameters(attribute)
            elif not member.startswith("_"):
                found[f"{name}.{member}"] = []
    for command, parser in _parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions:
            found |= {
                f"tfckpt {command} {flag}": [] for flag in action.option_strings or [action.metavar]
            }
    return dict(sorted(found.items()))


if __name__ == "__main__":
    lines = [
        f"{json.dumps(name)}: {json.dumps(parameters)}" for name, parameters in signatures().items()
    ]
    (RELEASED / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    definitions = op_definitions()
    for op in definitions.op:
        for argument in op.output_arg:
            argument.ClearField("experimental_full_type")
    (RELEASED / "ops.pbtxt").write_text(str(definitions))

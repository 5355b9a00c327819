"""What users' programs depend on. Run as a script, it records that in tests/released/.

It refuses to record a change that would break them.

python -m support.compatibility      # from tests/, after adding an op or an argument
"""

import copy
import inspect
import json
import re
from pathlib import Path

from google.protobuf import text_format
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
    definitions = OpList(op=[op_def_registry.get(name) for name in names])
    for op in definitions.op:
        for argument in op.output_arg:
            argument.ClearField("experimental_full_type")
    return definitions


def _parameters(function):
    return [
        str(p.replace(annotation=p.empty)).replace("=", " = ", p.kind is p.KEYWORD_ONLY)
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Each public name's parameters, where "name = default" is a keyword-only one."""
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (ckpt, ckpt.callbacks, ckpt.layers, ckpt.optimizers, tfckpt)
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


def released_ops(directory=RELEASED):
    return text_format.Parse((directory / "ops.pbtxt").read_text(), OpList())


def released_signatures(directory=RELEASED):
    return json.loads((directory / "signatures.json").read_text())


def _is_kept(attribute, op):
    """It may allow more values than before, after the earlier ones."""
    for later in copy.deepcopy(op).attr:
        if later.allowed_values.list.s:
            del later.allowed_values.list.s[len(attribute.allowed_values.list.s) :]
        if later == attribute:
            return True
    return False


def _op_breaks(old, new):
    # A list of inputs may be added if it is empty by default.
    known = {attribute.name for attribute in old.attr}
    empty = {a.name for a in new.attr if a.name not in known and not a.default_value.list.type}
    inputs = [each for each in new.input_arg if each.type_list_attr not in empty]
    if (inputs, new.output_arg, new.is_stateful) != (
        list(old.input_arg),
        old.output_arg,
        old.is_stateful,
    ):
        yield "its inputs, outputs or statefulness changed"
    yield from (f"attribute {a.name} changed or is gone" for a in old.attr if not _is_kept(a, new))
    for attribute in new.attr:
        if attribute.name not in known and not attribute.HasField("default_value"):
            yield f"the new attribute {attribute.name} has no default"


def _signature_breaks(old, new):
    positional = [p for p in old if " = " not in p and not p.startswith("*")]
    # A required parameter may gain a default.
    new = [bare if (bare := p.partition("=")[0]) in old else p for p in new]
    if new[: len(positional)] != positional:
        yield "its positional parameters changed"
    yield from (f"parameter {p} changed or is gone" for p in old if p not in new)
    for parameter in new:
        if parameter not in old and "=" not in parameter and not parameter.startswith("*"):
            yield f"the new parameter {parameter} has no default"


def breaking_changes(directory=RELEASED):
    """What would stop a program that was written against the record in `directory`."""
    old_ops, new_ops = (
        {op.name: op for op in ops.op} for ops in (released_ops(directory), op_definitions())
    )
    return [
        f"{name}: {problem}"
        for old, new, breaks in [
            (old_ops, new_ops, _op_breaks),
            (released_signatures(directory), signatures(), _signature_breaks),
        ]
        for name in old
        for problem in (breaks(old[name], new[name]) if name in new else ["it is gone"])
    ]


def record(directory=RELEASED):
    if problems := breaking_changes(directory):
        raise SystemExit("\n  ".join(["Nothing was recorded, since these break users:", *problems]))
    lines = [
        f"{json.dumps(name)}: {json.dumps(parameters)}" for name, parameters in signatures().items()
    ]
    (directory / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (directory / "ops.pbtxt").write_text(str(op_definitions()))


if __name__ == "__main__":
    record()

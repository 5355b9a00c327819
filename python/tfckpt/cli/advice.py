"""The core's advice names Python's arguments. This puts the command's options in their place."""

import ast
import re
import shlex

_LITERAL = r"""-?[0-9]+|NAME|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ARGUMENTS = "keys|values|column|delimiter|skip_lines|on_blank|on_duplicate|first_row"
_PHRASES = {
    "verify=False or --no-verify": "--no-verify",
    "validate_utf8=False": "--raw-bytes",
    "quoted=True": "--quoted",
    "header=True": "--header",
    "header=False": "--no-header",
    "column=tf.lookup.TextFileIndex.WHOLE_LINE": "--whole-line",
    '--on-duplicate first or "last"': "--on-duplicate first or --on-duplicate last",
    "`keys`, `values` or `vocabulary`": "--keys, --values or --vocabulary",
    ", and an initializer's ignore_keys drops a DenseHashTable's markers": "",
    " and ckpt.pack take": " takes",
    "ckpt.Vocabulary reads": "--vocabulary reads",
    "Vocabulary.from_keras reads": "in Python, Vocabulary.from_keras reads",
    "mmap=True or a higher": "a higher",
}


def _option(argument: re.Match[str]) -> str:
    name, value = argument[1].replace("_", "-"), argument[2]
    text = value if value == "NAME" else str(ast.literal_eval(value))
    quoted = "','" if text == "," else shlex.quote(text)
    return f"--{name}{'=' if text.startswith('-') else ' '}{quoted}"


def in_options(message: str) -> str:
    message = re.sub(
        r"ckpt\.Vocabulary\(path, (.*?)\)",
        lambda call: re.sub(r", (?=[a-z_]+=)", " ", call[1]),
        message,
    )
    message = re.sub(rf"(?<= )({_ARGUMENTS})=({_LITERAL})", _option, message)
    for python, command in _PHRASES.items():
        message = message.replace(python, command)
    return message

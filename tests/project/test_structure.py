"""The rules of docs/architecture.md that Bazel cannot hold."""

import ast
import graphlib
import inspect
import re

import keras
import pytest
import tensorflow as tf

from support.environment import ROOT

MODULES = {
    ".".join(path.relative_to(top.parent).with_suffix("").parts): ast.parse(path.read_text())
    for top in (ROOT / "tensorflow_ckpt_ops", ROOT / "python/tfckpt")
    for path in top.rglob("*.py")
}


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def private_names(tree):
    for node in ast.walk(tree):
        name = getattr(node, "attr", None) or getattr(node, "name", None)
        if isinstance(name, str) and re.fullmatch(r"_[a-z]\w*", name):
            yield name


@pytest.fixture(scope="module")
def theirs():
    """The private members of the classes that we extend or handle."""
    classes = [
        tf.saved_model.experimental.TrackableResource,
        tf.lookup.KeyValueTensorInitializer,
        tf.RaggedTensor,
        tf.TypeSpec,
        tf.data.Dataset,
        keras.layers.Layer,
    ]
    found = {"_handle_data"}
    for base in {base for leaf in classes for base in leaf.__mro__}:
        if base.__module__.startswith(("tensorflow.", "keras.")):
            source = inspect.getsource(base)
            found.update(re.findall(r"(?:def |self\.)(_[a-z]\w*)(?:\(self| =)", source))
    # TrackableResource documents the first two for its subclasses. The rest are our own too.
    return found - {"_create_resource", "_initialize", "_graph", "_path"}


@pytest.mark.parametrize("module", [name for name in MODULES if "._private." not in name])
def test_private_names_stay_in_their_package(module, theirs):
    tree = MODULES[module]
    assert not [n for n in imported_by(tree) if n.startswith(("tensorflow.python", "keras.src"))]
    assert not set(private_names(tree)) & theirs


def test_no_imports_form_a_circle():
    graph = {name: set(imported_by(tree)) & MODULES.keys() for name, tree in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_import_runs_up_the_layout():
    order = ["mlserver", "_versions", "layers", "_keras", "_rows"]

    def height(module):
        package, folder = (*module.split("."), "")[:2]
        return -order.index(folder) if package == "tensorflow_ckpt_ops" and folder in order else -9

    upward = [
        (name, other)
        for name, tree in MODULES.items()
        for other in imported_by(tree)
        if name.partition(".")[2] not in ("__init__", "callbacks", "optimizers")
        and height(other) > height(name)
    ]
    assert upward == []

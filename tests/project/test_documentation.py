"""The README, the manual, the docstrings and the examples run as written."""

import doctest
import importlib
import os
import pkgutil
import re
import shlex
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.compatibility import signatures
from support.environment import ROOT
from support.manual import PAGES, SERVERS_PAGE, code_blocks, write_example_files
from support.writers import write_v2
from tfckpt.cli.main import main as tfckpt_main

MODULES = [
    info.name
    for package in (ckpt, tfckpt)
    for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_files(tmp_path)


@pytest.mark.usefixtures("workspace")
def test_docstrings():
    modules = [
        importlib.import_module(name)
        for name in MODULES
        if not name.endswith(("__main__", "_native", "_ckpt_ops")) and ".mlserver" not in name
    ]
    results = [
        doctest.testmod(module, extraglobs={"tf": tf, "ckpt": ckpt, "tfckpt": tfckpt})
        for module in modules
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "examples/manual_files.py" in page.read_text():
        write_example_files(tmp_path)
    names = {}
    for language, block in code_blocks(page) if page != SERVERS_PAGE else ():
        # test_shell_blocks.py has the shell commands.
        assert language in ("python", "console", "sh")
        if language == "python":
            # A file, so that autograph finds the source.
            with open(file := os.path.abspath(f"block{len(names)}.py"), "w") as out:
                out.write(block)
            capfd.readouterr()
            exec(compile(block, file, "exec"), names)
            assert capfd.readouterr().out.splitlines() == re.findall(r"# prints (.*)", block)
        elif language == "console":
            for command, expected in re.findall(r"^\$ tfckpt (.*)\n((?:[^$].*\n)*)", block, re.M):
                capfd.readouterr()
                tfckpt_main(shlex.split(command))
                assert "".join(capfd.readouterr()).split() == expected.split()


def reference_rows():
    """For each name in the first cell of a row of the API's tables, the identifiers in that row."""
    rows, package = {}, None
    for line in (ROOT / "docs/api.md").read_text().splitlines():
        package = line[3:] if line.startswith("## ") else package
        if line.startswith("| `"):
            code = " ".join(re.findall(r"`(.*?)`", line))
            for name in re.findall(r"`([\w.]+)[^`]*`", line.split("|")[1]):
                rows[f"{package}.{name}"] = set(re.findall(r"\w+", code))
    return rows


def test_the_reference_names_everything():
    hooks = r"_.*|compute_.*|build|call|(get|from)_config|value_type|variable_dtype"
    hooks += r"|(load|save)_(assets|own_variables)|update_step|on_\w+_(begin|end)"
    rows, missing = reference_rows(), []
    for name in signatures():
        name = name.replace("load_checkpoint()", "tensorflow_ckpt_ops.load_checkpoint")
        owner, _, member = name.rpartition(".")
        documented = name in rows or member in rows.get(owner, ())
        if not (documented or " " in name or re.fullmatch(hooks, member)):
            missing.append(name)
    assert missing == []


def example(name, *arguments):
    return subprocess.run(
        [sys.executable, ROOT / "examples" / name, *arguments],
        capture_output=True,
        text=True,
        timeout=280,
    )


def test_demo_on_a_users_checkpoint(tmp_path):
    printed = example("demo.py", write_v2(tmp_path / "c", {"m": np.ones((50_000, 256))})).stdout
    assert "The rows are equal" in printed
    ours, stock = (int(size) for size in re.findall(r"(\d+) MB", printed))
    assert ours < 50 < 100 <= stock


def test_nearest_words():
    result = example("nearest_words.py", "king")
    if "huggingface_hub.errors" in result.stderr:
        pytest.skip("the Hugging Face hub cannot be reached")
    assert "kings" in result.stdout.split(), result.stderr[-2000:]


def test_recommender():
    result = example("recommender.py")
    assert "delta for 520 items" in result.stdout, result.stderr[-2000:]
    assert min(map(float, re.findall(r"accuracy (\S+)", result.stdout))) > 0.9


def test_movielens(tmp_path):
    result = example("movielens.py", tmp_path)
    if "No matching distribution" in result.stderr:
        pytest.skip("the ratings cannot be fetched")
    losses = np.reshape([float(loss) for loss in re.findall(r"\d\.\d+", result.stdout)], (2, 3))
    assert losses.size, result.stderr[-2000:]
    for before, stock, ours in losses:
        assert ours == pytest.approx(stock, abs=0.005)
        assert ours < before - 0.005
    with zipfile.ZipFile(next(tmp_path.glob("recbole-*.whl"))) as wheel:
        name = "recbole/dataset_example/ml-100k/ml-100k"
        seen = re.findall(r"(?m)^1\t(\d+)", wheel.read(name + ".inter").decode())
        of_genre = re.findall(r"(?m)^(\d+)\t.*Sci-Fi", wheel.read(name + ".item").decode())
    assert len(set(re.findall(r"film (\d+):", result.stdout)) & set(of_genre) - set(seen)) == 5


def test_movielens_live(tmp_path):
    result = example("movielens_live.py", tmp_path)
    if "No matching distribution" in result.stderr:
        pytest.skip("the ratings cannot be fetched")
    assert result.stdout.endswith(" 0 failed reloads\n"), result.stderr[-2000:]
    new_films = [int(count) for count in re.findall(r"(\d+) films", result.stdout)]
    assert len(new_films) == 8
    assert min(new_films) > 0

"""List the tensors, or the keys of two tables, that were added, removed or changed."""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tfckpt
from tfckpt.cli import inputs, output

EXAMPLE = "tfckpt diff run/ckpt-8 run/ckpt-9 --atol 1e-6"
_Record = dict[str, Any]


def _tolerance(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError("it must be a finite number, at least 0")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_path(parser, "A")
    inputs.add_path(parser, "B")
    parser.add_argument(
        "--atol", type=_tolerance, default=0.0, help="values are equal within atol + rtol * |b|"
    )
    parser.add_argument("--rtol", type=_tolerance, default=0.0, help="see --atol")
    inputs.add_json(parser)


def _compare(
    a: NDArray[Any], b: NDArray[Any], atol: float, rtol: float
) -> tuple[NDArray[np.bool_], float]:
    """Which elements differ, and the largest difference. NaN equals NaN."""
    if a.dtype == object:
        return a != b, 0.0
    if not a.size or (a.dtype == b.dtype and np.array_equal(a.view(np.uint8), b.view(np.uint8))):
        return np.zeros(a.shape, bool), 0.0
    a, b = inputs.native_numbers(a), inputs.native_numbers(b)
    # float64 would round large 64-bit integers.
    exact = (
        np.longdouble if any(side.dtype in (np.int64, np.uint64) for side in (a, b)) else np.float64
    )
    a, b = (side.astype(np.result_type(a, b, exact)) for side in (a, b))
    with np.errstate(all="ignore"):
        gaps = np.abs(a - b)
        gaps[np.isnan(gaps)] = np.inf
        gaps[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
        return (gaps > atol + rtol * np.abs(b)) | np.isinf(gaps), float(gaps.max())


def _in_step(a: tfckpt.Array, b: tfckpt.Array) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The same stretches of both. Their own chunks differ where their elements differ in size."""
    others, second = b.chunks(), np.empty(0)
    for first in a.chunks():
        while first.size:
            second = second if second.size else next(others)
            size = min(first.size, second.size, 1 << 19)
            yield first[:size], second[:size]
            first, second = first[size:], second[size:]


def _changes(
    a: tfckpt.Array, b: tfckpt.Array, options: argparse.Namespace, advance: Callable[[int], None]
) -> _Record | None:
    record: _Record = {
        "dtypes": [a.dtype_name, b.dtype_name],
        "elements": a.size,
        "differing": a.size,
        "max_difference": None,
    }
    objects = [side.dtype == object for side in (a, b)]
    if any(objects) and a.dtype_name != b.dtype_name:
        return record
    differing, largest = 0, 0.0
    for first, second in _in_step(a, b):
        differs, gap = _compare(first, second, options.atol, options.rtol)
        differing, largest = differing + int(np.count_nonzero(differs)), max(largest, gap)
        advance(first.size)
    # With a tolerance, the question is only whether the values are close.
    if not differing and (a.dtype_name == b.dtype_name or options.atol or options.rtol):
        return None
    # JSON has no infinity, so null also stands for a difference that is not finite.
    return record | {
        "differing": differing,
        "max_difference": largest if largest < math.inf and not any(objects) else None,
    }


def _as_table(checkpoint: tfckpt.Checkpoint) -> tfckpt.Table | None:
    try:
        return tfckpt.Table(checkpoint)
    except ValueError:
        return None


def _by_key(
    old: tfckpt.Table, new: tfckpt.Table, options: argparse.Namespace
) -> Iterator[tuple[str, _Record]]:
    """Each kind of change that some keys have, with their number and the first few."""
    counts, largest = dict.fromkeys(["added", "removed", "changed"], 0), 0.0
    examples: dict[str, list[Any]] = {kind: [] for kind in counts}

    def note(kind: str, keys: NDArray[Any]) -> None:
        counts[kind] += len(keys)
        examples[kind] += [
            key.decode(errors="backslashreplace") if isinstance(key, bytes) else key
            for key in keys[: 3 - len(examples[kind])].tolist()
        ]

    keys, values = new.checkpoint["keys"], new.checkpoint["values"]
    step = (1 << 19) // max(math.prod(values.shape[1:]), 8) + 1
    for start in range(0, len(new), step):
        rows = old._rows(some := keys[start : start + step])
        note("added", some[rows < 0])
        before, after = old.checkpoint["values"][rows[rows >= 0]], values[start : start + step]
        differs, gap = _compare(before, after[rows >= 0], options.atol, options.rtol)
        note("changed", some[rows >= 0][differs.any(tuple(range(1, differs.ndim)))])
        largest = max(largest, gap)
    for some in old.checkpoint["keys"].chunks():
        note("removed", some[new._rows(some) < 0])
    for kind, count in counts.items():
        record = {"name": "values", "keys": count, "examples": examples[kind]}
        if kind == "changed":
            is_number = largest < math.inf and values.dtype != object
            record["max_difference"] = largest if is_number else None
        if count:
            yield kind, record


def _have_like_keys(old: tfckpt.Table, new: tfckpt.Table) -> bool:
    def kinds(table: tfckpt.Table) -> tuple[Any, ...]:
        keys, values = table.checkpoint["keys"], table.checkpoint["values"]
        return keys.dtype == object, values.dtype == object, values.shape[1:]

    return kinds(old) == kinds(new)


def _detail(kind: str, record: _Record) -> str:
    if "keys" in record:
        examples = ", ".join(map(repr, record["examples"]))
        text = f"{output.count_text(record['keys'], 'key')}, such as {examples}"
        largest = record.get("max_difference")
        return text if largest is None else f"{text}; largest difference {largest:.6g}"
    if kind == "changed":
        old, new = record["dtypes"]
        parts = [f"{old} -> {new}"] * (old != new) + [
            f"{record['differing']:,} of {record['elements']:,} differ"
        ]
        if not {old, new} & {"string", "variant"}:
            largest = record["max_difference"]
            parts.append(
                f"largest difference {'not finite' if largest is None else format(largest, '.6g')}"
            )
        return ", ".join(parts)
    if kind == "reshaped":
        return " -> ".join(str(list(shape)) for shape in record["shapes"])
    return str(record.get("error") or f"{record['dtype']} {list(record['shape'])}")


def run(options: argparse.Namespace) -> int:
    sides = [inputs.open_checkpoint(path, options.verify) for path in (options.a, options.b)]
    old, new = map(dict, sides)
    found: dict[str, list[_Record]] = {
        kind: [] for kind in ("added", "removed", "reshaped", "changed", "unreadable")
    }
    first, second = map(_as_table, sides)
    is_keyed = first is not None and second is not None and _have_like_keys(first, second)
    if first is not None and second is not None and is_keyed:
        for kind, change in _by_key(first, second, options):
            found[kind].append(change)
        for name, side in itertools.product(["keys", "values", "rows"], [old, new]):
            side.pop(name, None)
    for kind, here, there in [("added", new, old), ("removed", old, new)]:
        found[kind] += [
            {**output.names_of(a), "dtype": a.dtype_name, "shape": a.shape}
            for name, a in here.items()
            if name not in there
        ]
    common = [name for name in old if name in new]
    with output.progress("Comparing", sum(old[name].size for name in common)) as advance:
        for name in common:
            names = output.names_of(new[name])
            try:
                if old[name].shape != new[name].shape:
                    found["reshaped"].append(
                        {**names, "shapes": [old[name].shape, new[name].shape]}
                    )
                elif (record := _changes(old[name], new[name], options, advance)) is not None:
                    found["changed"].append({**names, **record})
            except MemoryError:
                raise
            except (OSError, NotImplementedError) as error:
                found["unreadable"].append({**names, "error": str(error)})
    different = any(found.values())
    if options.json:
        output.print_json({"equal": not different, **found})
    else:
        rows = [
            [kind, record["name"], _detail(kind, record), *filter(None, [record.get("variable")])]
            for kind, records in found.items()
            for record in records
        ]
        output.print_table(["change", "name", "detail", "variable"], rows)
        counts = ", ".join(
            f"{sum(each.get('keys', 1) for each in records):,} {kind}"
            for kind, records in found.items()
            if records
        )
        size = (len(sides[1]["keys"]), "key") if is_keyed else (len(common), "tensor")
        print(counts or f"No differences in {output.count_text(*size)}")
    return int(different)

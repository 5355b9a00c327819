"""Tables of rows from other tools: Parquet, Arrow, CSV and TSV. pyarrow decodes them.

`files`, `text_layout` and `columns` do without it, so they can tell whether it is needed.
"""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needing_pyarrow(job: str) -> Iterator[None]:
    """Around the import of a module that uses it."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{job} needs pyarrow ({error}). Install it with "
            "`pip install 'tensorflow-ckpt-ops[arrow]'`"
        ) from None

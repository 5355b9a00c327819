"""A runtime for MLServer, which serves the directory that `ckpt.publish` writes to."""

try:
    import mlserver  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"serving over HTTP needs MLServer ({error}). Install it with "
        "`pip install 'tensorflow-ckpt-ops[mlserver]'`"
    ) from None

from tensorflow_ckpt_ops.mlserver._runtime import Runtime

__all__ = ["Runtime"]

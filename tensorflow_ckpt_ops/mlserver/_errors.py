"""What an error of a model's means to a client."""

import re
from http import HTTPStatus

import tensorflow as tf

_OF_INPUTS = tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.OutOfRangeError
# A KeyError shows its message as a repr.
_KERAS_HIGHLIGHT = re.compile(r"(?:\x1b|\\x1b)\[1m(.*?)(?:\x1b|\\x1b)\[0m", re.S)
_FRAME = re.compile(
    r'(?m)^(?: *File ".*", line \d+.*\n(?: {4,}.*\n)?|Detected at node .*|in user code:)'
)


def status_of(error: Exception) -> HTTPStatus:
    """Other errors than an op's come from decoding or tracing, which depend on the request."""
    is_outage = isinstance(error, tf.errors.OpError) and not isinstance(error, _OF_INPUTS)
    return HTTPStatus.SERVICE_UNAVAILABLE if is_outage else HTTPStatus.BAD_REQUEST


def cause_of(error: Exception) -> str:
    """Its message without the stack traces that Keras and TensorFlow put around it."""
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    text = _FRAME.sub("", (_KERAS_HIGHLIGHT.findall(text) or [text])[-1])
    text = " ".join(text.removeprefix("Graph execution error:").partition("[[{{node")[0].split())
    return (
        f"the model looks for {text!r}, which is missing" if isinstance(error, KeyError) else text
    )

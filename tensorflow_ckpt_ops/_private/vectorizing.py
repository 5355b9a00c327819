"""Lets tf.vectorized_map run our ops once, on the ids of all its iterations.

It would otherwise put them in a loop, whose gradient for a table cannot be sparse.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.ops.parallel_for import pfor


def takes_stacked_ids(op_type: str, *stacked: int, most_inputs: int) -> None:
    """For an op whose one result starts with the axes that these inputs start with."""

    @pfor.RegisterPFor(op_type)
    def convert(given: Any) -> Any:
        if given.num_inputs > most_inputs:
            raise pfor.ConversionNotImplementedError(f"{op_type} has further inputs")
        given.stack_inputs(stacked)
        inputs = [
            given.stacked_input(n) if n in stacked else given.unstacked_input(n)
            for n in range(given.num_inputs)
        ]
        op = tf.compat.v1.get_default_graph().create_op(
            op_type, inputs, attrs=given.op.node_def.attr
        )
        return pfor.wrap(op.outputs[0], True)

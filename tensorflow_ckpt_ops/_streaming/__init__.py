"""Rows and records in order, for tf.data and TensorFlow's reader ops."""

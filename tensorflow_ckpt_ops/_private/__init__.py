"""Every private TensorFlow or Keras name that we use, so that an upgrade has one place to check."""

load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "base",
)

# Apart, since the vector kernels must not see TensorFlow's headers.
cc_library(
    name = "prefetch",
    hdrs = [
        "prefetch.h",
        "scattered_rows.h",
    ],
    visibility = ["//cc/embedding/simd:__pkg__"],
)

load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "embedding",
    deps = [
        "//cc/embedding/simd",
        "//cc/table",
    ],
)

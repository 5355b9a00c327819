load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "literal",
    deps = ["//cc/read"],
)

load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "read",
    deps = ["//cc/catalog"],
)

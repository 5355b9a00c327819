load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "io",
    deps = ["//cc/base"],
)

load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "training",
    deps = ["//cc/search"],
)

load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "search",
    deps = ["//cc/embedding"],
)

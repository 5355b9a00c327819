load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "text",
    deps = ["//cc/table"],
)

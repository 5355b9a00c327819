load("//bazel:defs.bzl", "ckpt_layer")

ckpt_layer(
    name = "checkpoint",
    deps = ["//cc/formats"],
)

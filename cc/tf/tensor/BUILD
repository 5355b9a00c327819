load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "tensor",
    deps = ["//cc/tf/reader"],
)

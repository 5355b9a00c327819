load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "dataset",
    deps = ["//cc/tf/reader"],
)

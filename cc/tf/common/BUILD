load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "common",
    deps = ["//cc/read"],
)

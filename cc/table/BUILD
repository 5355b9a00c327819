load("//bazel:defs.bzl", "ckpt_library")

ckpt_library(
    name = "table",
    deps = ["//cc/checkpoint"],
)

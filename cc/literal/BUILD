load("//bazel:defs.bzl", "ckpt_library")

ckpt_library(
    name = "literal",
    deps = ["//cc/checkpoint"],
)

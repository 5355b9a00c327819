load("//bazel:defs.bzl", "ckpt_library")

ckpt_library(
    name = "checkpoint",
    deps = ["//cc/io"],
)

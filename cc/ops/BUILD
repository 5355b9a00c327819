load("//bazel:defs.bzl", "ckpt_library")

ckpt_library(
    name = "ops",
    alwayslink = True,
    deps = ["//cc/checkpoint"],
)

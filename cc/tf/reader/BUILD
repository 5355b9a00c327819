load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "reader",
    deps = [
        "//cc/checkpoint",
        "//cc/tf/common",
    ],
)

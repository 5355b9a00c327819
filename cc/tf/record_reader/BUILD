load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "record_reader",
    deps = [
        "//cc/checkpoint",
        "//cc/tf/common",
    ],
)

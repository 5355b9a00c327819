load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "reader",
    deps = [
        "//cc/table",
        "//cc/tf/common",
        "//cc/tf/shares",
    ],
)

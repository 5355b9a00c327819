load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "training",
    deps = [
        "//cc/tf/serving",
        "//cc/training",
    ],
)

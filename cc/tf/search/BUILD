load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "search",
    deps = [
        "//cc/search",
        "//cc/tf/training",
    ],
)

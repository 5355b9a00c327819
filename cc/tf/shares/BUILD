load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "shares",
    deps = [
        "//cc/checkpoint",
        "//cc/search",
        "//cc/tf/common",
    ],
)

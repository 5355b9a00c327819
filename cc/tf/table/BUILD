load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "table",
    deps = [
        "//cc/text",
        "//cc/tf/tensor",
    ],
)

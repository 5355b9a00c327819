load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "table",
    deps = [
        "//cc/search",
        "//cc/text",
        "//cc/tf/tensor",
    ],
)

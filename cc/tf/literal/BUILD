load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "literal",
    deps = [
        "//cc/literal",
        "//cc/tf/tensor",
    ],
)

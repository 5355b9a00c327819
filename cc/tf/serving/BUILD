load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "serving",
    deps = [
        "//cc/search",
        "//cc/tf/table",
    ],
)

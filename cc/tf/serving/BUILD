load("//bazel:defs.bzl", "ckpt_feature")

ckpt_feature(
    name = "serving",
    deps = [
        "//cc/embedding",
        "//cc/tf/table",
    ],
)

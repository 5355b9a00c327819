load("//bazel:defs.bzl", "ckpt_library")

ckpt_library(
    name = "kernels",
    alwayslink = True,
    deps = [
        "//cc/checkpoint",
        "//cc/literal",
        "//cc/table",
        "@installed_tensorflow//:runtime",
    ],
)

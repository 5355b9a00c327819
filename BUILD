load("//bazel:defs.bzl", "ckpt_shared_object")

# Link this into a C++ program to register every op and kernel.
cc_library(
    name = "ckpt_ops",
    visibility = ["//visibility:public"],
    deps = [
        "//cc/tf/dataset",
        "//cc/tf/literal",
        "//cc/tf/reader",
        "//cc/tf/record_reader",
        "//cc/tf/search",
        "//cc/tf/serving",
        "//cc/tf/shares",
        "//cc/tf/table",
        "//cc/tf/tensor",
        "//cc/tf/training",
        "//tensorflow_ckpt_ops/_private:allowlist",
    ],
)

ckpt_shared_object(
    name = "_ckpt_ops.so",
    exports = "//bazel:export_mappings.lds",
    deps = [":ckpt_ops"],
)

load("//bazel:defs.bzl", "ckpt_shared_object")

ckpt_shared_object(
    name = "_native.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    exports = "//bazel:export_module_init.lds",
    deps = [
        "//cc/checkpoint",
        "//cc/literal",
        "@installed_python//:pybind11",
    ],
)

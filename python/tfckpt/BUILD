load("//bazel:defs.bzl", "ckpt_library", "ckpt_shared_object")

ckpt_library(
    name = "bindings",
    alwayslink = True,
    deps = [
        "//cc/literal",
        "//cc/search",
        "//cc/text",
        "@installed_python//:pybind11",
    ],
)

ckpt_shared_object(
    name = "_native.so",
    exports = "//bazel:export_module_init.lds",
    deps = [":bindings"],
)

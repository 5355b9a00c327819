load("//bazel:defs.bzl", "COPTS", "ckpt_shared_object")

cc_library(
    name = "test_file_system",
    srcs = ["test_file_system.cc"],
    hdrs = ["test_file_system.h"],
    copts = COPTS,
    linkstatic = True,
    deps = ["@installed_tensorflow//:framework"],
    alwayslink = True,
)

# The Python tests load this one.
ckpt_shared_object(
    name = "test_file_system.so",
    exports = "//bazel:export_test_controls.lds",
    deps = [":test_file_system"],
)

cc_library(
    name = "testing",
    srcs = ["main.cc"],
    hdrs = ["testing.h"],
    copts = ["-O0", "-U_FORTIFY_SOURCE"],
    linkstatic = True,
    visibility = ["//cc:__subpackages__"],
    deps = [
        ":test_file_system",
        "//cc/io",
        "@installed_doctest//:doctest",
    ],
)

cc_binary(
    name = "kill_switch.so",
    srcs = ["kill_switch.cc"],
    copts = COPTS + ["-U_FORTIFY_SOURCE"],
    linkopts = ["-ldl"],
    linkshared = True,
)

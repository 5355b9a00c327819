load("//bazel:defs.bzl", "COPTS")

cc_library(
    name = "targets",
    srcs = ["targets.cc"],
    hdrs = ["targets.h"],
    copts = COPTS,
    linkstatic = True,
    deps = [
        "@installed_highway//:highway",
        "@installed_tensorflow//:framework",
    ],
)

# It includes nothing of TensorFlow, whose inline functions must never be compiled for another
# instruction set.
cc_library(
    name = "simd",
    srcs = [
        "code_kernels.cc",
        "screen.cc",
        "screen_kernels.cc",
        "vector_kernels.cc",
    ],
    hdrs = [
        "code_kernels.h",
        "screen.h",
        "screen_kernels.h",
        "vector_kernels.h",
    ],
    copts = COPTS,
    linkstatic = True,
    textual_hdrs = [
        "code_kernels.cc",
        "screen_kernels.cc",
        "vector_kernels.cc",
    ],
    visibility = ["//cc/embedding:__pkg__"],
    deps = [
        ":targets",
        "//cc/base:prefetch",
        "@installed_highway//:highway",
    ],
)

load("//bazel:defs.bzl", "COPTS")

cc_library(
    name = "targets",
    srcs = ["targets.cc"],
    hdrs = ["targets.h"],
    copts = COPTS,
    linkstatic = True,
    deps = [
        "//cc/checkpoint",
        "//cc/literal",
        "//cc/search",
        "//cc/text",
        "//cc/training",
    ],
)

# Needs Clang: build it with --config=asan.
cc_binary(
    name = "fuzzer",
    srcs = ["fuzzer.cc"],
    copts = COPTS,
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)

cc_binary(
    name = "stress",
    srcs = ["changing.cc", "changing.h", "stress.cc"],
    copts = COPTS,
    deps = [":targets"],
)

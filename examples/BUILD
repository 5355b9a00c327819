load("//bazel:defs.bzl", "COPTS")

cc_binary(
    name = "serve_rows",
    srcs = ["serve_rows.cc"],
    copts = COPTS,
    deps = [
        "//:ckpt_ops",
        "@installed_tensorflow//:runtime",
    ],
)

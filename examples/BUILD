cc_binary(
    name = "serve_rows",
    srcs = ["serve_rows.cc"],
    deps = [
        "//:ckpt_ops",
        "@installed_tensorflow//:runtime",
    ],
)

load("//bazel:defs.bzl", "COPTS")

genrule(
    name = "quoted_names",
    srcs = ["read_only_ops.txt"],
    outs = ["read_only_ops.inc"],
    cmd = "sed 's/.*/\"&\",/' $< > $@",
)

cc_library(
    name = "allowlist",
    srcs = [
        "allowlist.cc",
        "read_only_ops.inc",
    ],
    copts = COPTS,
    linkstatic = True,
    visibility = ["//:__pkg__"],
    deps = ["@installed_tensorflow//:runtime"],
    alwayslink = True,
)

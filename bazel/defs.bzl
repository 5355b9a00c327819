"""Compiler settings for the project's own C++."""

COPTS = [
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    # GCC reports this falsely inside absl::InlinedVector; Clang lacks the option.
    "-Wno-maybe-uninitialized",
    "-Wno-unknown-warning-option",
    "-fvisibility-inlines-hidden",
    # Otherwise GCC inlines no ordinary function in position-independent code.
    "-fno-semantic-interposition",
]

def ckpt_library(name, deps = [], **kwargs):
    """A library of all the sources and headers in the calling package."""
    native.cc_library(
        name = name,
        srcs = native.glob(["*.cc"]),
        hdrs = native.glob(["*.h"], allow_empty = True),
        copts = COPTS,
        linkstatic = True,
        visibility = ["//visibility:public"],
        deps = deps + ["@installed_tensorflow//:framework"],
        **kwargs
    )

def ckpt_shared_object(name, exports, **kwargs):
    """A loadable library that exports only what the version script `exports` lists."""
    native.cc_binary(
        name = name,
        additional_linker_inputs = [exports],
        copts = COPTS,
        linkopts = ["-Wl,--version-script=$(location %s)" % exports],
        linkshared = True,
        visibility = ["//visibility:public"],
        **kwargs
    )

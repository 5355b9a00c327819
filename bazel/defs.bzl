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

# The core, lowest layer first. A layer is visible only to those after it, and to the faces.
LAYERS = ["base", "io", "catalog", "read", "formats", "checkpoint", "table", "literal"]

_ABOVE_THE_CORE = ["//cc/fuzz:__pkg__", "//cc/tf:__subpackages__", "//python/tfckpt:__pkg__"]

def _library(name, deps, **kwargs):
    native.cc_library(
        name = name,
        srcs = native.glob(["*.cc"]),
        hdrs = native.glob(["*.h"], allow_empty = True),
        copts = COPTS,
        linkstatic = True,
        deps = deps,
        **kwargs
    )

def ckpt_layer(name, deps = []):
    """A layer of the core, from all the files of the calling package."""
    later = LAYERS[LAYERS.index(name) + 1:]
    _library(
        name,
        deps + ["@installed_tensorflow//:framework"],
        visibility = ["//cc/%s:__pkg__" % layer for layer in later] + _ABOVE_THE_CORE,
    )

def ckpt_feature(name, deps):
    """Ops and their kernels, from all the files of the calling package."""
    _library(
        name,
        deps + ["@installed_tensorflow//:runtime"],
        alwayslink = True,
        visibility = ["//:__pkg__", "//cc/tf:__subpackages__"],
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

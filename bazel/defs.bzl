"""Compiler settings for the project's own C++."""

COPTS = [
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    # GCC reports this falsely inside absl::InlinedVector; Clang lacks the option.
    "-Wno-maybe-uninitialized",
    "-Wno-unknown-warning-option",
    # GCC takes the files of a unit for headers, which must not use anonymous namespaces.
    "-Wno-subobject-linkage",
    "-fvisibility-inlines-hidden",
    # At -O2, GCC leaves a loop of unknown length scalar.
    "-ftree-vectorize",
    # Otherwise GCC inlines no ordinary function in position-independent code.
    "-fno-semantic-interposition",
]

# The core, lowest layer first. A layer is visible only to those after it, and to the faces.
LAYERS = [
    "base",
    "io",
    "catalog",
    "read",
    "formats",
    "checkpoint",
    "table",
    "text",
    "embedding",
    "search",
    "training",
    "literal",
]

_ABOVE_THE_CORE = [
    "//cc/fuzz:__pkg__",
    "//cc/testing:__pkg__",
    "//cc/tf:__subpackages__",
    "//python/tfckpt:__pkg__",
]

def _one_unit(ctx):
    unit = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.write(unit, "".join(['#include "%s"\n' % file.path for file in ctx.files.srcs]))
    return [DefaultInfo(files = depset([unit]))]

one_unit = rule(
    _one_unit,
    attrs = {"srcs": attr.label_list(allow_files = True)},
    doc = """A source file that includes all of `srcs`.

    Parsing TensorFlow's headers takes most of a file's time, so a folder is compiled as one unit.
    Its files therefore share their anonymous namespace.
    """,
)

def ckpt_library(name, deps, **kwargs):
    """A library of all the sources and headers in the calling package."""
    sources = native.glob(["**/*.cc"], exclude = ["**/*_test.cc"])
    one_unit(name = name + "_unit", srcs = sources)
    native.cc_library(
        name = name,
        srcs = [name + "_unit"],
        hdrs = native.glob(["**/*.h"], allow_empty = True),
        textual_hdrs = sources,
        copts = COPTS,
        linkstatic = True,
        deps = deps,
        **kwargs
    )

def ckpt_layer(name, deps = []):
    """A layer of the core and its tests, from all the files of the calling package."""
    later = LAYERS[LAYERS.index(name) + 1:]
    ckpt_library(
        name,
        deps + ["@installed_tensorflow//:framework"],
        visibility = ["//cc/%s:__pkg__" % layer for layer in later] + _ABOVE_THE_CORE,
    )

    tests = native.glob(["**/*_test.cc"], allow_empty = True)
    if tests:
        one_unit(name = name + "_test_unit", srcs = tests)
        native.cc_library(name = name + "_test_sources", textual_hdrs = tests)
        native.cc_test(
            name = name + "_test",
            size = "small",
            srcs = [name + "_test_unit"],
            # Tests compile in half the time without optimization.
            copts = COPTS + ["-O0", "-U_FORTIFY_SOURCE"],
            linkstatic = True,
            deps = [name, name + "_test_sources", "//cc/testing"],
        )

def ckpt_feature(name, deps):
    """Ops and their kernels, from all the files of the calling package."""
    ckpt_library(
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

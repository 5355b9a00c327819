"""Repositories over the TensorFlow, Python, Highway and doctest that configure.sh found."""

_TENSORFLOW_BUILD = """
package(default_visibility = ["//visibility:public"])

# Headers, and the small library that both faces link.
cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    hdrs = glob(["include/**"], exclude = ["include/**/* *", "include/external/llvm-project/**"]),
    defines = {defines},
    includes = [
        "include",
        "include/external/com_google_protobuf/third_party/utf8_range",
        "include/external/farmhash_archive/src",
        "include/external/zlib",
    ],
)

# The 800 MB library with readers and tf.data. Only the op library links it.
cc_library(
    name = "runtime",
    # In TensorFlow's own order: where both define a variable, it uses the first.
    srcs = ["libtensorflow_framework.so.2", "libtensorflow_cc.so.2"],
    deps = [":framework"],
)
"""

_PYTHON_BUILD = """
cc_library(
    name = "pybind11",
    hdrs = glob(["python/**/*.h", "pybind11/**/*.h"]),
    includes = ["pybind11", "python"],
    visibility = ["//visibility:public"],
)
"""

_DOCTEST_BUILD = """
cc_library(
    name = "doctest",
    hdrs = ["include/doctest/doctest.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

_HIGHWAY_BUILD = """
cc_library(
    name = "highway",
    hdrs = glob(["include/hwy/**/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

def _setting(ctx, name):
    value = ctx.getenv(name)
    if not value:
        fail("%s is not set: run ./configure.sh first" % name)
    return value

def _tensorflow_repository(ctx):
    # Read so that an upgrade in place refreshes the repository.
    _setting(ctx, "CKPT_TF_VERSION")
    root = _setting(ctx, "CKPT_TF_DIR")
    for name in ["include", "libtensorflow_framework.so.2", "libtensorflow_cc.so.2"]:
        ctx.symlink(root + "/" + name, name)
    ctx.file("BUILD", _TENSORFLOW_BUILD.format(defines = _setting(ctx, "CKPT_TF_DEFINES").split(",")))

def _python_repository(ctx):
    ctx.symlink(_setting(ctx, "CKPT_PYTHON_INCLUDE"), "python")
    ctx.symlink(_setting(ctx, "CKPT_PYBIND11_INCLUDE"), "pybind11")
    ctx.file("BUILD", _PYTHON_BUILD)

def _doctest_repository(ctx):
    ctx.symlink(_setting(ctx, "CKPT_DOCTEST_INCLUDE"), "include")
    ctx.file("BUILD", _DOCTEST_BUILD)

def _highway_repository(ctx):
    ctx.symlink(_setting(ctx, "CKPT_HIGHWAY_DIR"), "include/hwy")
    ctx.file("BUILD", _HIGHWAY_BUILD)

highway_repository = repository_rule(_highway_repository, local = True)
doctest_repository = repository_rule(_doctest_repository, local = True)
tensorflow_repository = repository_rule(_tensorflow_repository, local = True)
python_repository = repository_rule(_python_repository, local = True)

"""Bazel loads this for every workspace. No target here needs a JDK."""

JDK_BUILD_TEMPLATE = ""

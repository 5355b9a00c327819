"""Bazel calls these for every workspace. Without Java there is nothing to fetch."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass

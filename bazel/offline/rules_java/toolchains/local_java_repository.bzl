"""Bazel calls this for every workspace. No target here needs a JDK."""

def local_java_repository(**_kwargs):
    pass

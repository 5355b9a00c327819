workspace(name = "tensorflow_ckpt_ops")

load("//bazel:repositories.bzl", "doctest_repository", "highway_repository", "python_repository", "tensorflow_repository")

local_repository(
    name = "rules_cc",
    path = "bazel/offline/rules_cc",
)

tensorflow_repository(name = "installed_tensorflow")

python_repository(name = "installed_python")

doctest_repository(name = "installed_doctest")

highway_repository(name = "installed_highway")

exports_files([
    "export_module_init.lds",
    "export_nothing.lds",
    "export_test_controls.lds",
])

filegroup(
    name = "nothing",
    visibility = ["//visibility:public"],
)

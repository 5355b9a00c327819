exports_files([
    "export_module_init.lds",
    "export_mappings.lds",
    "export_test_controls.lds",
])

filegroup(
    name = "nothing",
    visibility = ["//visibility:public"],
)

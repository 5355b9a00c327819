exports_files([
    "export_module_init.lds",
    "export_nothing.lds",
])

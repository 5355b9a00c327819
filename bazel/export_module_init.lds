{ global: PyInit_*; ckpt_mappings_1; local: *; };

{ global: ckpt_mappings_1; local: *; };

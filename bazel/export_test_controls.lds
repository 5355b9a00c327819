{ global: testfs_*; local: *; };

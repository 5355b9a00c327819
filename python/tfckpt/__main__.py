import sys

from tfckpt.cli.main import main

sys.exit(main())

import sys

from pair_halo.cli import main

sys.exit(main())

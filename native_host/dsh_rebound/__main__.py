import sys

from dsh_rebound.cli.main import main

sys.exit(main())

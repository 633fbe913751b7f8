"""`python -m verve_py.cli` is the `verve` command."""

import sys

from verve_py.cli import main

sys.exit(main())

"""``python -m train`` is the ``gridnav`` command."""

import sys

from train.cli import main

if __name__ == "__main__":
    sys.exit(main())

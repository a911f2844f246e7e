"""``python -m train`` is the ``gridnav`` command."""

import sys

from train.cli.entry import console_script

if __name__ == "__main__":
    sys.exit(console_script())

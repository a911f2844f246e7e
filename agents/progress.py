"""Progress bars on stderr."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(title: str, shown: bool, total: float = 1, **options: Any) -> tqdm:
    """A bar up to ``total``. In a log file, where it cannot redraw, it speaks once a minute."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.5 if live else 60
    form = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}" if total == 1 else None
    pace: dict[str, Any] = {"mininterval": interval, "maxinterval": 10 * interval}
    return tqdm(desc=title, total=total, bar_format=form, disable=not shown, **pace, **options)

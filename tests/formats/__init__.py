"""Version 1 of each stored format. Every later release must open these files, so never edit one."""

from pathlib import Path

FOLDER = Path(__file__).parent
RESULTS = [FOLDER / "results" / f"v1-{name}.json" for name in ("first", "second")]

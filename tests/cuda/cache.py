"""Compilers' outputs, kept under build/ by their inputs. Processes may share it."""

import hashlib
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build" / "cuda-tests"


def cached_file(key, suffix, create):
    """Return the path of the file for `key`, calling ``create(path)`` if there is none."""
    path = FOLDER / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}{suffix}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        # Renaming is atomic, so no other process sees half a file.
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            draft = Path(folder) / path.name
            create(draft)
            draft.replace(path)
    return path

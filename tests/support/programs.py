import os

import pytest

# Read on import, since each test's environment is emptied.
EVERYTHING = bool(os.environ.get("WAKEFUL_TEST_EVERYTHING"))


def need(path, why):
    """Gives `path`. Where there is none the test is skipped, or fails if WAKEFUL_TEST_EVERYTHING is set."""
    if not path:
        (pytest.fail if EVERYTHING else pytest.skip)(why)
    return path

import contextlib

import pytest
from toolhaft import Toolkit


@pytest.fixture
def make_kit(root):
    with contextlib.ExitStack() as kits:
        yield lambda **others: kits.enter_context(Toolkit(**{"toolsets": ["files", "shell"], "roots": [root]} | others))

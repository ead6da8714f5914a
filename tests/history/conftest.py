import pytest
from support.files import put
from tracked import tracking

# A tree with a thousand entries is watched where the system allows that. A smaller one is read whole each time.
PADDING = {f"padding/{number // 100}/{number}": "" for number in range(1100)}


@pytest.fixture
def kit(root, private_state):
    with tracking(root) as kit:
        yield kit


@pytest.fixture(params=["scanned", "watched"])
def any_kit(request, kit, root):
    """A kit that finds changes in one of its two ways."""
    if request.param == "watched":
        put(root, PADDING)
        for _ in range(2):
            kit.run("cmd", command="true")
    return kit

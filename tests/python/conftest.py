"""Keeps the tests away from the user's own cache of compiled code."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def tilewright_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_HOME", str(home))
        yield home

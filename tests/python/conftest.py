"""Keeps the tests away from the user's own cache of compiled code, and runs the command for them."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def tilewright_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_HOME", str(home))
        yield home


class Command:
    """The installed `tilewright` command, or the executable that TILEWRIGHT_TEST_COMMAND names."""

    path = os.environ.get("TILEWRIGHT_TEST_COMMAND") or Path(sysconfig.get_path("scripts"), "tilewright")

    def run(self, *arguments, status=0, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        result = subprocess.run([self.path, *arguments], check=False, **(streams | options))
        assert result.returncode == status, result.stderr.decode(errors="replace")
        return result

    def text(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.stderr == b""
        return result.stdout.decode()

    def json(self, *arguments, **options):
        return json.loads(self.text(*arguments, "--json", **options))

    def error(self, *arguments, status=1, **options):
        """The `error` object of a command that must fail, and say so once on standard error."""
        result = self.run(*arguments, "--json", status=status, **options)
        error = json.loads(result.stdout)["error"]
        assert result.stderr.count(b"error[") == 1
        assert f"error[{error['code']}]".encode() in result.stderr
        return error


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Also moves to an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Command()

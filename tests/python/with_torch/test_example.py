import re
import runpy
import sys

import pytest
import torch
from manual import PAGES, ROOT, assert_shown, blocks_of, run_python, set_the_scene

import tilewright as tw


def is_run_here(block):
    return block.uses_torch and not block.need


def test_every_way_trains_alike(device, capsys, monkeypatch):
    options = ["--device", device, "--batch=96", "--width=16", "--hidden=32", "--blocks=1", "--rounds=3"]
    monkeypatch.setattr(sys, "argv", ["train_torch.py", *options, "--no-inductor"])
    runpy.run_path(ROOT / "examples/train_torch.py", run_name="__main__")
    eager, *others = [tuple(map(float, row)) for row in re.findall(r"([\d.]+) -> ([\d.]+)", capsys.readouterr().out)]
    assert eager[1] < eager[0] / 2
    assert others == [pytest.approx(eager, abs=0.01)] * 2


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(is_run_here, blocks_of(page)))], ids=lambda page: page.name
)
def test_the_examples_of_the_manual(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = set_the_scene()
    # An installed package's entry point does this.
    if "tilewright" not in torch.compiler.list_backends():
        torch._dynamo.register_backend(tw.torch.backend, "tilewright")
    tw.torch.report(clear=True)
    blocks = blocks_of(page)
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if is_run_here(block):
            run_python(block, names)
            printed = capsys.readouterr().out
            if following and following.kind == "output":
                assert_shown(following, printed)

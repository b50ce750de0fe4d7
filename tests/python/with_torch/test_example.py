import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[3]


def test_every_way_trains_alike(device, capsys, monkeypatch):
    options = ["--device", device, "--batch=96", "--width=16", "--hidden=32", "--blocks=1", "--rounds=3"]
    monkeypatch.setattr(sys, "argv", ["train_torch.py", *options, "--no-inductor"])
    runpy.run_path(ROOT / "examples/train_torch.py", run_name="__main__")
    eager, *others = [tuple(map(float, row)) for row in re.findall(r"([\d.]+) -> ([\d.]+)", capsys.readouterr().out)]
    assert eager[1] < eager[0] / 2
    assert others == [pytest.approx(eager, abs=0.01)] * 2


def test_the_manual_shows_a_working_operator():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/torch.md").read_text(), re.DOTALL)[1], names)
    x, gate, up = (names[name] for name in ("x", "gate", "up"))
    (expected,) = torch.autograd.grad((torch.nn.functional.silu(x @ gate) * (x @ up)).sum(), x)
    torch.testing.assert_close(x.grad, expected, rtol=1e-3, atol=1e-2)

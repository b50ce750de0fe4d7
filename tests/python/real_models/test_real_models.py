"""Published models against ONNX Runtime. They download, so they run only when this folder is named."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tilewright as tw

ROOT = Path(__file__).parents[3]
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright-models")
RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(1000, 30000, (3, 21))
INPUTS = {
    "minilm": {
        "input_ids": TOKENS,
        "attention_mask": (np.arange(21) < [[21], [9], [2]]).astype(np.int64),
        "token_type_ids": TOKENS % 2,
    },
    "resnet18": {"images": RANDOM.standard_normal((2, 3, 224, 224), np.float32)},
    "gpt2": {"input_ids": TOKENS},
}


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", INPUTS)
def test_it_matches_onnx_runtime(name, target):
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        pytest.skip(f"{path.name} is missing: run scripts/fetch-models, which needs the network")
    (want,) = onnxruntime.InferenceSession(path).run(None, INPUTS[name])
    (got,) = tw.onnx.load(path, target).run(INPUTS[name]).values()
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3)


def test_the_example_ranks_sentences():
    from huggingface_hub import hf_hub_download

    try:
        for name in ("tokenizer.json", "onnx/model.onnx"):
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded, so this machine may be offline: {error}")
    lines = subprocess.check_output([sys.executable, ROOT / "examples/rank_sentences.py"], text=True).splitlines()
    assert {line.split()[1] for line in lines[1:3]} == {"Wrap", "Sourdough"}

"""Usage: export_models.py FOLDER. Puts there, as ONNX files, the models that the tests and the benchmark use."""

import shutil
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

# By name, as the type checker runs where they are not installed.
timm, torch, hub, transformers = map(import_module, ("timm", "torch", "huggingface_hub", "transformers"))


def export(model: Any, example: Any, path: Path, axes: dict[str, dict[int, str]]) -> None:
    source, result = axes
    torch.onnx.export(
        model.eval(), (example,), path, input_names=[source], output_names=[result], dynamic_axes=axes, dynamo=False
    )


def resnet18(path: Path) -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    export(model, torch.zeros(1, 3, 224, 224), path, {"images": {0: "batch"}, "logits": {0: "batch"}})


def gpt2(path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2", attn_implementation="eager")
    whole = model.forward
    model.forward = lambda ids: whole(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
    tokens = {0: "batch", 1: "sequence"}
    export(model, torch.ones(2, 9, dtype=torch.int64), path, {"input_ids": tokens, "logits": tokens})


def copy(name: str) -> Callable[[Path], object]:
    return lambda path: shutil.copyfile(hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name), path)


def main() -> None:
    makers: dict[str, Callable[[Path], object]] = {
        "minilm.onnx": copy("onnx/model.onnx"),
        "resnet18.onnx": resnet18,
        "gpt2.onnx": gpt2,
    }
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in makers.items():
        if not (folder / name).exists():
            make(folder / "unfinished")
            (folder / "unfinished").rename(folder / name)


if __name__ == "__main__":
    main()

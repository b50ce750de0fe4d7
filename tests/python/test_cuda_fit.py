"""Tiles are judged with no GPU: what cannot run is refused with one that can, and the workloads all fit."""

from pathlib import Path

import pytest
from cuda_products import matmul

WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads.tw"
LARGE = ["--kernel", "matmul", "--size", "M=2048,N=2048,K=2048"]


def product(chip, kind="f16"):
    return [WORKLOADS, *LARGE, "--type", f"T={kind}", "--target", f"cuda:{chip}"]


def test_sixteen_warps_run_but_are_advised_against(command):
    report = command.json("check", *product("sm_75"), "--tile", "block=128x128x32,warp=32x32x32")
    (launch,) = report["launches"]
    assert (launch["threads"], launch["shared_bytes"]) == (512, 32768)
    assert launch["registers"] <= 128
    assert "16 warps is a poor choice" in report["advice"][0]

    better = command.json("check", *product("sm_75"), "--tile", report["advice"][0].split("--tile ")[1])
    assert better["launches"][0]["threads"] <= 256
    assert better["launches"][0]["tile"].startswith("block=128x128x32")
    assert better["advice"] == []


def test_a_tile_that_spills_is_told_of_one_that_does_not(command):
    report = command.json("check", *product("sm_80"), "--tile", "block=256x128x32,warp=32x32x32")
    assert report["launches"][0]["registers"] <= 64
    assert report["launches"][0]["spill_bytes"] > 0
    (advice,) = [line for line in report["advice"] if "spills" in line]
    better = command.json("check", *product("sm_80"), "--tile", advice.split("--tile ")[1])
    assert better["launches"][0]["spill_bytes"] == 0


@pytest.mark.parametrize(
    ("chip", "tile", "code", "words", "kept"),
    [
        ("sm_75", "block=128x128x32,warp=32x32x32,instruction=8x8x4", "unsupported", ["use 16x8x8"], "warp=32x32x32"),
        ("sm_75", "instruction=16x8x16", "unsupported", ["needs sm_80"], "instruction=16x8x8"),
        ("sm_80", "instruction=64x128x16", "unsupported", ["only sm_90a"], "instruction=16x8x16"),
        ("sm_80", "block=256x128x32,warp=16x32x32", "resources", ["2048 threads", "1024"], "block=256x128x32"),
        ("sm_80", "block=256x192x32,warp=64x64x32,instruction=16x8x16", "resources", ["can have 168"], "warp=64x"),
        ("sm_90a", "block=256x256x64", "resources", ["take 65536 registers"], "instruction=64x"),
        ("sm_90a", "block=192x208x64,warp=64x208x64,instruction=64x208x16", "resources", ["130", "128"], "x208x64"),
        ("sm_90a", "block=256x144x32,warp=64x144x32,instruction=64x144x16", "resources", ["98", "96"], "x144x32"),
        ("sm_75", "block=128x128x64,stages=3", "resources", ["98304 bytes", "65536"], "block=128x128x64"),
        ("sm_90a", "block=128x256x64,stages=5", "resources", ["232448"], "block=128x256x64"),
        ("sm_80", "block=128x128x32,warp=48x64x32", "schedule", ["do not tile"], "block=128x128x32"),
        ("sm_80", "block=128x128x32,warp=64x64x16", "schedule", ["depths must be equal"], "block=128x128x32"),
    ],
)
def test_a_refusal_has_the_numbers_and_a_tile_that_fits(command, chip, tile, code, words, kept):
    error = command.error("check", *product(chip), "--tile", tile)
    assert error["code"] == code
    assert [word for word in words if word in error["message"] + error["hint"]] == words
    assert kept in error["tile"]
    assert "__launch_bounds__" in command.text(
        "emit", *product(chip + "+sim"), "--tile", error["tile"], "--stage", "source"
    )


@pytest.mark.parametrize(
    "tile",
    ["", "block=128x128", "block=0x1x1", "warp", "depth=3", "stages=2,stages=3", "threads=8,stages=2", "stages=1e3"],
)
def test_a_malformed_tile_is_shown_the_right_form(command, tile):
    error = command.error("check", *product("sm_80"), "--tile", tile)
    assert (error["code"], "block=128x128x32" in error["hint"]) == ("schedule", True)


def test_a_tile_is_loop_splits_that_replay(command):
    options = product("sm_80+sim")
    tile = ["--tile", "block=128x128x32,warp=64x64x32,instruction=16x8x8,stages=3"]
    steps = command.schedule(*options, *tile)
    splits = [" ".join(line.split()[1:4]) for line in steps.splitlines() if line.startswith("split")]
    assert splits == ["C.i by 128", "C.j by 128", "C.k by 32", "C.i by 64", "C.j by 64"]
    assert "instruction C 16x8x8\npipeline C_depth by 3\n" in steps

    Path("steps").write_text(steps)
    replayed = command.text("emit", *options, "--schedule", "steps", "--stage", "source")
    assert replayed == command.text("emit", *options, *tile, "--stage", "source")
    matmul((150, 131, 70), "f16").check("cuda:sm_80+sim", schedule=steps)


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("pipeline C_depth by 3", "pipeline C_depth by 11", "resources", "180224 bytes"),
        ("16x8x8", "8x8x4", "unsupported", "16x8x8"),
        ("to warps", "to warpgroups", "schedule", "to warps"),
        ("C.i by 64", "C.i by 40", "schedule", "multiple of 16"),
        ("cache_read C.B", "# cache_read C.B", "schedule", "not staged"),
        ("parallel", "# parallel", "schedule", "parallel"),
        ("instruction C", "vectorize A_tile.k by 2\ninstruction C", "schedule", "decides which thread"),
        ("type f16", "type i8", "schedule", "would change"),
        ("instruction C", "persist C_rows by 2\ninstruction C", "schedule", "teams"),
    ],
)
def test_a_mistake_in_a_written_schedule_is_explained(command, old, new, code, words):
    options = product("sm_80+sim")
    steps = command.schedule(*options, "--tile", "block=128x128x32,warp=64x64x32,instruction=16x8x8,stages=3")
    assert old in steps
    Path("steps").write_text(steps.replace(old, new))
    error = command.error("emit", *options, "--schedule", "steps", "--stage", "source")
    assert (error["code"], words in error["message"] + error["hint"]) == (code, True)
    assert ("tile" in error) == (code != "schedule")


def test_a_written_schedule_cannot_lower_the_precision(command):
    Path("steps").write_text(command.schedule(*product("sm_80+sim", "f32"), "--precision", "tf32"))
    error = command.error("check", *product("sm_80", "f32"), "--schedule", "steps")
    assert "would round the f32 operands" in error["message"]


def test_assembly_is_ptx(command):
    text = command.text("emit", *product("sm_90a"), "--stage", "asm")
    assert all(word in text for word in [".target sm_90a", ".maxntid 384", "wgmma.mma_async", "setmaxnreg"])


def test_the_widest_instruction_of_three_warpgroups_is_assembled(command):
    tile = "block=192x192x64,warp=64x192x64,instruction=64x192x16"
    (launch,) = command.json("check", *product("sm_90a"), "--tile", tile)["launches"]
    assert (launch["threads"], launch["registers"], launch["spill_bytes"]) == (512, 128, 0)


@pytest.mark.parametrize(
    ("kind", "sizes"), [("f16", "M=512,N=512,K=512"), ("f16", "M=2112,N=2048,K=512"), ("bf16", "M=4224,N=4096,K=128")]
)
def test_the_assembler_lets_products_overlap(command, kind, sizes):
    options = ["--kernel", "matmul", "--size", sizes, "--type", f"T={kind}", "--target", "cuda:sm_90a"]
    report = command.json("check", WORKLOADS, *options)
    assert "instruction=64x" in report["launches"][0]["tile"]
    assert report["advice"] == []


@pytest.mark.parametrize("result", ["f16({}) + R[j]", "f16({}) if i < j else 0"])
def test_products_overlap_where_the_epilogue_rounds_a_total(command, result):
    value = result.format("sum[k](A[i, k] * B[j, k])")
    Path("k.tw").write_text(f"kernel f(A: f16[M, K], B: f16[N, K], R: f16[N]) -> C {{ C[i, j] = {value} }}")
    options = ["--size", "M=512,N=512,K=512", "--target", "cuda:sm_90a", "--tile", "instruction=64x32x16"]
    assert command.json("check", "k.tw", *options)["advice"] == []


WINDOWS = "N=32,R=3,S=3,PAD=1"


@pytest.mark.parametrize("chip", ["sm_75", "sm_80", "sm_90a"])
@pytest.mark.parametrize(
    ("kernel", "kind", "sizes"),
    [
        ("matmul", "f16", "M=4093,N=4099,K=4091"),
        ("matmul", "f32", "M=4096,N=4096,K=4096"),
        ("dense_gelu", "f16", "M=8192,N=3072,K=768"),
        ("batch_matmul", "bf16", "L=64,M=512,N=512,K=64"),
        ("conv2d", "f16", f"{WINDOWS},IH=56,IW=56,C=64,F=64"),
        ("depthwise", "f16", f"{WINDOWS},IH=56,IW=56,C=128"),
        ("softmax", "f16", "M=16384,N=4096"),
        ("add_layernorm", "f16", "M=16384,N=4096"),
        ("transpose", "f32", "M=8192,N=8192"),
        ("scatter_add", "f32", "N=100000,C=64,U=1000000"),
        ("attention", "f16", "B=2,H=4,S=1024,D=128"),
        ("min_plus", "f32", "M=1024,N=1024,K=1024"),
        ("jacobi2d", "f32", "M=2048,N=2048,STEPS=10"),
    ],
)
def test_every_workload_fits_with_no_spills(command, chip, kernel, kind, sizes):
    options = ["--kernel", kernel, "--type", f"T={kind}", "--size", sizes, "--target", f"cuda:{chip}"]
    report = command.json("check", WORKLOADS, *options)
    assert report["launches"]
    assert [launch["spill_bytes"] for launch in report["launches"]] == [0] * len(report["launches"])
    assert [line for line in report["advice"] if "checked as the kernel runs" not in line] == []

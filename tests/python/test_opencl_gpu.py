"""The GPU's schedules as OpenCL C: their answers on PoCL, what they ask of a device, and what they refuse."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from gpu_kernels import MATMUL, refusal
from gpu_nests import NESTS
from known_kernels import Problem
from opencl_gpus import describe_gpu
from test_cuda_loop_nests import agree
from test_cuda_threads import PROGRAMS
from test_cuda_threads import source_of as program_text

import tilewright as tw


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpus")
    return {name: describe_gpu(folder, name) for name in ("usual", "bare", "serial")}


def source_of(command, text, target, *options):
    Path("k.tw").write_text(text)
    return command.text("emit", "k.tw", "--target", target, "--stage", "source", *options)


SMALL = [
    "matmul M=67,K=41,N=70",
    "conv2d N=1,IH=9,IW=11,C=8,R=3,S=3,F=20,STRIDE=1,PAD=1 f16",
    "transpose M=131,N=70 u8",
    "row_sums M=2,N=70001",
    "column_argmin M=131,N=59",
    "softmax M=7,N=3000 bf16",
    "attention B=1,H=2,S=37,D=12,CAUSAL=1",
]


@pytest.mark.parametrize("gpu", ["usual", "bare", "serial"])
@pytest.mark.parametrize("text", SMALL)
def test_any_gpu_agrees_with_numpy(text, gpu, gpus):
    Problem(text).check(target=gpus[gpu])


LARGE = [
    "matmul M=2048,K=2048,N=2048 f64",
    "transpose M=4096,N=4096",
    "column_sums M=30011,N=136",
    "softmax_columns M=1024,N=1024",
    "add_layernorm M=512,N=12289",
    "attention B=2,H=8,S=512,D=128,CAUSAL=1",
]


@pytest.mark.parametrize(("threads", "local_bytes"), [(1, 1024), (7, 2048), (48, 1024), (64, 8192), (4096, 16384)])
def test_the_recipes_keep_within_any_limits(threads, local_bytes, command):
    room = {"memory_bytes": 1 << 34, "max_buffer_bytes": 1 << 34, "compute_units": 40}
    target = describe_gpu(Path(), max_threads=threads, shared_bytes=local_bytes, **room)
    for text in LARGE:
        for launch in command.json("check", *Problem(text).options, "--target", target)["launches"]:
            assert launch["threads"] <= threads
            assert launch["shared_bytes"] <= local_bytes


def test_attention_is_one_launch_where_it_fits(command, gpus):
    options = Problem("attention B=1,H=4,S=512,D=64,CAUSAL=1").options
    assert len(command.json("check", *options, "--target", gpus["usual"])["launches"]) == 1


def test_barriers_stay_out_of_branches(command, gpus):
    """PoCL's time to compile doubles with each barrier under a condition, and this nest has eight."""
    text = "kernel f(inout D: i32[N, N]) { for k < N, i < N, j < N { D[i, j] = min(D[i, j], D[i, k] + D[k, j]) } }"
    source = source_of(command, text, gpus["usual"], "--size", "N=37")
    assert set(re.findall(r"^( *)barrier", source, re.MULTILINE)) == {"    "}
    agree(text, [np.random.default_rng(0).integers(1, 100, (37, 37), np.int32)], gpus["usual"])


def test_what_crosses_a_roll_call_is_not_restrict(command, gpus):
    """Every barrier here is a roll call. With `restrict` a compiler may read `Y` before it, or store `Y` after it."""
    text = """kernel f(A: i32[N], I: i64[N], inout Y: i32[N], inout Z: i32[N]) {
                for i < N { Y[i] += A[I[i]] }
                for i < N { Z[i] = Y[I[i]] }
              }"""
    source = source_of(command, text, gpus["usual"], "--size", "N=100")
    assert "roll_call_1" in source
    assert set(re.findall(r"restrict (\w+)", source)) == {"A", "I"}
    random = np.random.default_rng(0)
    a, y, z = random.integers(100, size=(3, 100), dtype=np.int32)
    agree(text, [a, random.permutation(100), y, z], gpus["usual"])


def test_each_thread_decides_its_own_conditions_next_to_barriers(gpus):
    """PoCL let the first thread decide them for all, after a roll call and at the end of a loop's turn."""
    agree(program_text("sparse rows with a sum"), list(PROGRAMS["sparse rows with a sum"][1].values()), gpus["usual"])
    wavefronts = NESTS["edit distance with gaps"]
    agree(wavefronts.source, wavefronts.arguments(), gpus["usual"])
    elimination = """kernel f(inout A: i32[N, N]) {
                       for k < N { for k < i < N { A[i, k] = A[i, k] ^ A[k, k] }
                                   for k < i < N, k < j < N { A[i, j] -= A[i, k] * A[k, j] } }
                     }"""
    agree(elimination, [np.random.default_rng(0).integers(1, 100, (39, 39), np.int32)], gpus["usual"])


@pytest.mark.parametrize(
    ("tile", "threads"), [("threads=16x16", 256), ("threads=5x3", 15), ("block=32x32x8,warp=16x32x8,stages=3", 64)]
)
def test_a_tile_fixes_the_work_group(tile, threads, command):
    problem = Problem("matmul M=67,K=41,N=70")
    problem.check(target="opencl", tile=tile)
    (launch,) = command.json("check", *problem.options, "--target", "opencl", "--tile", tile)["launches"]
    assert launch["threads"] == threads


@pytest.mark.parametrize(
    ("tile", "code", "words"),
    [
        ("threads=32x32", "resources", "1024 threads (32x32)"),
        ("block=128x128x32,stages=4", "resources", "allows 32768"),
        ("block=128x128x8,warp=16x16x8", "resources", "needs 2048 threads"),
        ("instruction=16x8x16", "unsupported", "no matrix instructions"),
    ],
)
def test_a_tile_that_does_not_fit_is_told_of_one_that_does(tile, code, words, gpus):
    problem = Problem("matmul M=130,K=140,N=150 f16")
    error = refusal(problem.check, target=gpus["usual"], tile=tile)
    assert error.code == code
    assert words in str(error)
    problem.check(target=gpus["usual"], tile=error.tile)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("split Y.i by 2 as L\nparallel L\ncache_read Y.X as Rows\nspread Y.j over 64", "bytes of local memory"),
        ("split Y.i by 1 as L\nbind L to threads\ncache_read Y.X as Row\nspread Z.i over 2", "private memory"),
    ],
)
def test_memory_that_would_abort_the_driver_is_refused(steps, words, gpus):
    text = "kernel f(X: f32[M, N]) -> (Y, Z) { Y[i, j < N] = X[i, j] * X[i, N - 1 - j]; Z[i < 2] = X[i, 0] }"
    error = refusal(tw.compile(text, target=gpus["usual"], schedule=steps), np.ones((200, 9000), np.float32))
    assert error.code == "resources"
    assert words in str(error)


def test_only_a_driver_that_gives_text_has_assembly(command, gpus):
    for target in ("opencl", gpus["usual"]):
        options = (*Problem("add M=3,N=5").options, "--target", target, "--tile", "threads=4")
        assert command.error("emit", *options, "--stage", "asm")["code"] == "unsupported"


SCATTER = "kernel f<T>(I: i64[U], V: T[U], inout Y: T[N]) { for u < U { Y[I[u]] += V[u] } }"


@pytest.mark.parametrize(
    ("gpu", "dtype", "bins", "is_atomic"),
    [
        ("bare", np.float32, 7, True),
        ("bare", np.float16, 6, True),
        ("bare", np.float16, 7, False),
        ("bare", ml_dtypes.bfloat16, 6, True),
        ("bare", np.int16, 6, True),
        ("bare", np.uint8, 8, False),
        ("bare", np.int64, 7, False),
        ("usual", np.int64, 7, True),
        ("usual", np.float64, 7, True),
    ],
)
def test_a_scatter_is_atomic_where_it_can_be(gpu, dtype, bins, is_atomic, gpus, command):
    random = np.random.default_rng(0)
    arrays = [random.integers(bins, size=700), random.integers(2, size=700).astype(dtype), np.ones(bins, dtype)]
    agree(SCATTER, arrays, gpus[gpu])
    name = re.sub(r"(?<=[fiu])(loat|nt|int)", "", np.dtype(dtype).name)
    source = source_of(command, SCATTER, gpus[gpu], "--size", f"U=700,N={bins}", "--type", f"T={name}")
    assert bool(re.search(r"atomic_sum|atom_add", source)) == is_atomic
    assert ("cl_khr_int64_base_atomics" in source) == (gpu == "usual")


@pytest.mark.parametrize(("dtype", "words"), [(np.float16, "only in pairs"), (np.int64, "cl_khr_int64_base_atomics")])
def test_an_atomic_step_that_the_device_lacks_is_unsupported(dtype, words, gpus):
    kernel = tw.compile(SCATTER, target=gpus["bare"], schedule="atomic Y_update\nspread Y_update.u over 32")
    error = refusal(kernel, np.zeros(70, np.int64), np.ones(70, dtype), np.ones(7, dtype))
    assert error.code == "unsupported"
    assert words in str(error)


@pytest.mark.parametrize("name", ["f32", "f16", "bf16"])
def test_narrow_floats_need_no_extension(name, command, gpus):
    text = """kernel f<T>(X: T[N], I: u64[N]) -> Y {
                Y[i] = X[i] ** X[0] + tan(X[i]) % 0.1 + X[i] // 3 + T(I[i]) + erf(X[i] / sqrt(N)) + T(i64(X[i]))
              }"""
    source = source_of(command, text, gpus["usual"], "--size", "N=5", "--type", f"T={name}")
    assert not re.search(r"EXTENSION|double|f64|\d\.\d+(e[-+]?\d+)?(?![\def.])", source)


def test_f64_is_refused_at_its_line(gpus):
    text = "kernel f(X: f32[N]) -> Y {\n  T[i] = X[i] + 1\n  Y[i] = f32(f64(T[i]) / 3)\n}"
    error = refusal(tw.compile(text, target=gpus["bare"]), np.ones(3, np.float32))
    assert (error.code, error.line) == ("unsupported", 3)
    assert "cl_khr_fp64" in str(error)


def test_check_tells_what_the_arithmetic_cannot_keep(command, gpus):
    def advice(text, gpu):
        return " ".join(command.json("check", *Problem(text).options, "--target", gpus[gpu])["advice"])

    assert "subnormal" in advice("softmax M=3,N=5", "bare")
    assert "quotients" in advice("softmax M=3,N=5", "bare")
    assert advice("softmax M=3,N=5", "usual") == advice("transpose M=3,N=5", "bare") == ""


def test_opencls_own_words_are_fine_names(gpus):
    names = ["local", "half", "global", "float4", "uint16", "barrier", "exp2", "get_local_id", "M_PI", "size_t"]
    names += ["min_f32", "tanh_f32", "scratch", "fma"]
    body = " + ".join(f"{name}[i]" for name in names)
    text = f"kernel main({', '.join(f'{name}: f32[N]' for name in names)}) -> constant {{"
    text += f" constant = sum[i](min(tanh({body}), 1) * {names[0]}[i]) }}"
    assert tw.compile(text, target=gpus["usual"])(*[np.ones(300, np.float32)] * len(names)) == 300


def test_a_function_takes_any_number_of_tensors(tmp_path):
    inputs = ", ".join(f"X{k}: i32[N], s{k}: i16" for k in range(30))
    total = " + ".join(f"X{k}[i] * s{k}" for k in range(30))
    text = f"kernel f({inputs}, inout Y: i8[N]) -> Z {{ for i < N {{ Y[i] += i8({total}) }}; Z = Y[3] }}"
    arguments = [value for k in range(30) for value in (np.arange(9001, dtype=np.int32) + k, k - 9)]
    got, want = np.ones(9001, np.int8), np.ones(9001, np.int8)
    target = describe_gpu(tmp_path, max_parameter_bytes=256)
    assert tw.compile(text, target=target)(*arguments, got) == tw.compile(text, target="interp")(*arguments, want)
    np.testing.assert_array_equal(got, want)


def special_floats(dtype):
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 2.5, 3, 127.5, 256, 2**31, 2**32, 2**63, 2**64, limits.max, limits.smallest_subnormal]
    return np.array([*sizes, *np.negative(np.array(sizes, float)), np.inf, -np.inf, np.nan], dtype)


def assert_same(expressions, a, b, target, ulp=0):
    """For every pair of an element of `a` and one of `b`, or for the pairs side by side if they are long."""
    if len(a) < 1000:
        a, b = np.repeat(a, len(b)), np.tile(b, len(a))
    body = "; ".join(f"Y{k}[i] = {text}" for k, text in enumerate(expressions))
    body = re.sub(r"\b([ab])\b", lambda name: f"{name[1].upper()}[i]", body)
    results = ", ".join(f"Y{k}" for k in range(len(expressions)))
    text = f"kernel f<T>(A: T[N], B: T[N]) -> ({results}) {{ {body} }}"
    found, wanted = (tw.compile(text, target=name)(a, b) for name in (target, "interp"))
    for expression, got, want in zip(expressions, found, wanted, strict=True):
        if got.dtype.kind in "iub":
            np.testing.assert_array_equal(got, want, err_msg=expression)
            continue
        bits = f"u{got.itemsize}"
        distance = np.maximum(got.view(bits), want.view(bits)) - np.minimum(got.view(bits), want.view(bits))
        wrong = (distance > ulp) & ~(np.isnan(got) & np.isnan(want))
        assert not wrong.any(), (expression, a[wrong][:3], b[wrong][:3], got[wrong][:3], want[wrong][:3])


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_wrap_and_never_trap(dtype, gpus):
    limits = np.iinfo(dtype)
    near = [0, 1, 2, 3, 7, -1, -2, -7, limits.bits - 1, limits.bits, 2**24 + 2**16 + 1, 2**40 + 2**32 + 1]
    values = np.append(np.array(near).astype(dtype), np.array([limits.min, limits.max], dtype))
    operations = ["a + b", "a * b", "-a", "abs(a)", "a // b", "a % b", "a ** b", "a << b", "a >> b", "min(a, b)"]
    assert_same([*operations, "bf16(a)", "f16(a)", "f32(a)"], values, values, gpus["bare"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_floats_and_casts_are_exact(dtype, gpus):
    casts = [f"{name}(a)" for name in ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]] + [
        "f16(a / b)",
        "bf16(a / b)",
    ]
    values = special_floats(dtype)
    assert_same(["min(a, b)", "max(a, b)", "a // b", "a % b", "round(a)", *casts], values, values, gpus["usual"])


@pytest.mark.parametrize(("dtype", "gpu"), [(np.float32, "usual"), (np.float32, "bare"), (np.float64, "usual")])
def test_real_functions_are_within_four_ulp(dtype, gpu, gpus):
    random = np.random.default_rng(0)
    special = special_floats(dtype)
    bases = np.exp(random.uniform(-1, 1, 3000) * np.repeat([0.001, 0.7, 80], 1000))
    # Powers near the ends of the range magnify the error of a logarithm most.
    a = np.concatenate([np.repeat(special, len(special)), random.normal(0, 3, 2000), bases]).astype(dtype)
    b = [np.tile(special, len(special)), random.normal(0, 3, 2000), random.uniform(-88, 88, 3000) / np.log(bases)]
    functions = [
        f"{name}(a)"
        for name in ["sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh", "erf", "sigmoid"]
    ]
    assert_same([*functions, "a / b", "a ** b", "atan2(a, b)"], a, np.concatenate(b).astype(dtype), gpus[gpu], ulp=4)


def test_every_half_converts(gpus):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_same(["f32(a)", "f16((f32(a) + f32(b)) / 2)", "bf16(a)"], halves, np.roll(halves, 1), gpus["bare"])


def test_a_product_uses_vectors_and_two_buffers_of_local_memory(command, gpus):
    source = source_of(command, MATMUL, gpus["usual"], "--size", "M=256,K=256,N=256", "--type", "T=f32")
    assert "reqd_work_group_size" in source
    assert len(re.findall(r"\*\(__global const float4\*\)&[AB]\[", source)) == 4
    assert source.count("barrier(CLK_LOCAL_MEM_FENCE);") == 2

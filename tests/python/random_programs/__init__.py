"""Random valid kernels, with arguments, whose results no legal reordering can change.

Every float is a whole number small enough for `f32` to add and multiply exactly, or an infinity or NaN, so results
compare bit for bit. Only results that nothing reads use inexact functions, and those carry their own tolerance.
"""

from collections.abc import Callable, Sequence

from random_programs.builder import Builder, RandomProgram
from random_programs.contractions import attention, contraction, convolution, pooling, softmax_weighted
from random_programs.loops import loop_nest, product_as_loops, scatter
from random_programs.nests import affine_nest, stencil_chain
from random_programs.stages import elementwise, gather, normalisation, ragged, real_function, reduction

__all__ = ["RandomProgram", "generate", "generate_small"]

STAGE_WEIGHTS = {
    elementwise: 5,
    reduction: 5,
    contraction: 6,
    convolution: 3,
    pooling: 1,
    gather: 1,
    ragged: 1,
    scatter: 1.5,
    loop_nest: 2,
    product_as_loops: 0.5,
    real_function: 1.5,
    normalisation: 1.5,
    attention: 0.5,
}
SMALL_STAGE_WEIGHTS = STAGE_WEIGHTS | {affine_nest: 10, stencil_chain: 4, softmax_weighted: 2}


def generate(seed: int, is_for_ascend: bool = False) -> RandomProgram:
    builder = Builder(seed, is_for_ascend=is_for_ascend)
    count = builder.pick(1, 1, 2, 2, 3, 4)
    for stage in builder.random.choices(list(STAGE_WEIGHTS), list(STAGE_WEIGHTS.values()), k=count):
        stage(builder)
    return builder.finish()


def generate_small(seed: int, stages: Sequence[Callable[[Builder], None]] = ()) -> RandomProgram:
    """One of `stages`, or else any one or two, on small and mostly odd sizes."""
    builder = Builder(seed, is_small=True)
    weights, count = (dict.fromkeys(stages, 1), 1) if stages else (SMALL_STAGE_WEIGHTS, builder.pick(1, 1, 2))
    for stage in builder.random.choices(list(weights), list(weights.values()), k=count):
        stage(builder)
    return builder.finish()

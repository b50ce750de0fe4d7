"""Python's `range` as a loop of the kernel language, which counts up by one."""

from tilewright._jit import ir
from tilewright._jit.context import Context
from tilewright._jit.source import Place
from tilewright._jit.values import RefusalError

_ZERO, _ONE = ir.integer(0), ir.integer(1)


def count_range(
    context: Context, place: Place, name: str, bounds: list[ir.Expression], is_reversed: bool
) -> tuple[ir.Loop, ir.Expression]:
    """A loop with an empty body, and the value that Python's variable has in it."""
    start, stop, step = [_ZERO, *bounds, _ONE] if len(bounds) == 1 else [*bounds, _ONE][:3]
    if step == _ONE and not is_reversed:
        index = ir.Symbol(name, "i64", ir.Role.INDEX, is_natural=ir.is_natural(start))
        return ir.Loop(place, index, start, stop, []), ir.Load(index)
    zero_step = ("type", "the step of a range is 0", "give a step above or below 0")
    if step == _ZERO:
        raise RefusalError(*zero_step)
    start, step = context.hold(place, start), context.hold(place, step)
    turn = ir.Symbol(f"{name}_turn", "i64", ir.Role.INDEX, is_natural=True)
    if isinstance(step, ir.Constant):
        stride: ir.Expression = ir.integer(abs(step.value))
        distance = ir.operate("-", stop, start) if step.value > 0 else ir.operate("-", start, stop)
        count = ir.operate("//", ir.operate("+", distance, ir.operate("-", stride, _ONE)), stride)
        sign = "+" if step.value > 0 else "-"
    else:
        context.block.append(ir.Check(place, ir.operate("==", step, _ZERO), *zero_step))
        count = ir.operate("-", ir.operate("//", ir.operate("-", start, stop), step))
        sign, stride = "+", step
    steps: ir.Expression = ir.Load(turn)
    if is_reversed:
        count = context.hold(place, count)
        steps = ir.operate("-", ir.operate("-", count, _ONE), steps)
    return ir.Loop(place, turn, _ZERO, count, []), ir.operate(sign, start, ir.operate("*", steps, stride))

"""Random schedules for any kernel, written a step at a time from what `emit --stage loops` shows."""

from random_schedules.compiler import Compiler, compiler_for
from random_schedules.writer import ScheduleWriter, run_what_fits

__all__ = ["Compiler", "ScheduleWriter", "compiler_for", "run_what_fits"]

#include "lower/ascend/core_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "lower/ascend/buffer_plan.h"
#include "lower/ascend/synchronize.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

constexpr int64_t kRepeatBytes = 256;

Buffer make_line(std::string name, ScalarType type) {
  return make_buffer({.name = std::move(name), .type = type, .shape = {index_constant(1)}});
}

void append(LaneBlock& block, LaneBlock more) { std::ranges::move(more, std::back_inserter(block)); }

/// Loads that stand together at the start of a turn can share a flag.
void hoist_loads(std::vector<Piece>& block) {
  for (Piece& piece : block) hoist_loads(piece.body);
  std::ranges::stable_partition(block, [](const Piece& piece) {
    return !piece.is_loop() &&
           std::ranges::all_of(piece.touches, [](const Touch& touch) { return touch.pipe == Pipe::Mte2; });
  });
}

void flatten(std::vector<Piece>& pieces, const BufferPlan& plan, LaneBlock& block, LaneBlock& sides) {
  for (Piece& piece : pieces) {
    append(block, std::move(piece.before));
    append(block, std::move(piece.code));
    if (piece.is_loop()) {
      LaneLoop loop{.index = piece.index, .begin = index_constant(0), .end = piece.count};
      if (piece.side) loop.body = plan.declarations(&piece);
      flatten(piece.body, plan, loop.body, sides);
      if (piece.side) {
        sides.push_back({LaneAssign{piece.side, index_constant(0)}});
        loop.body.push_back({LaneAssign{piece.side, index_constant(1) - piece.side}});
      }
      block.push_back({std::move(loop)});
    }
    append(block, std::move(piece.after));
  }
}

}  // namespace

LaneStatement instruction(std::string name, const std::vector<Operand>& operands, std::string text) {
  return {LaneInstruction{std::move(name), std::move(text), {operands.begin(), operands.end()}}};
}

Buffer CoreBuilder::allocate(std::string name, ScalarType type, int64_t elements, CoreMemory memory, bool may_double) {
  Buffer buffer = make_line(name, type);
  storage_of_[buffer] = storages_.size();
  const int64_t bytes = round_up(elements * bytes_of(type), kRepeatBytes);
  storages_.push_back({std::move(name), memory, bytes, {buffer}, may_double});
  return buffer;
}

Buffer CoreBuilder::view(const Buffer& buffer, ScalarType type) {
  const size_t storage = storage_of_.at(buffer);
  std::vector<Buffer>& views = storages_[storage].views;
  const auto found = std::ranges::find(views, type, [](const Buffer& each) { return each->type; });
  if (found != views.end()) return *found;
  storage_of_[views.emplace_back(make_line(buffer->name, type))] = storage;
  return views.back();
}

void CoreBuilder::piece(const Body& body) {
  if (std::exchange(is_open_, true)) {
    body();
    return;
  }
  body();
  is_open_ = false;
  std::ranges::sort(touches_);
  touches_.erase(std::ranges::unique(touches_).begin(), touches_.end());
  Piece piece{.code = std::exchange(lanes_, {}).finish(), .touches = std::exchange(touches_, {})};
  if (!piece.code.empty()) block_.push_back(std::move(piece));
}

void CoreBuilder::turns(const std::string& name, const Expr& count, const Turn& body) {
  ensure(!is_open_, "a loop around pieces is inside one");
  const Expr simple = simplify(count);
  if (is_integer_constant(simple, 1)) {
    body(index_constant(0));
    return;
  }
  const Var index = make_var(name, ScalarType::I64, index_range(index_constant(0), simple));
  std::vector<Piece> outer = std::exchange(block_, {});
  body(index);
  outer.push_back({.index = index, .count = simple, .body = std::move(block_)});
  block_ = std::move(outer);
}

void CoreBuilder::tasks(int64_t count, const Turn& body) {
  tasks_ = count;
  task_ = make_var("task", ScalarType::I64, {0, count - 1});
  body(count == 1 ? index_constant(0) : task_);
}

void CoreBuilder::each(const std::string& name, const Expr& count, const Turn& body) {
  piece([&] { lanes_.repeat(name, simplify(count), body); });
}

void CoreBuilder::when(const Expr& condition, const Body& body) {
  piece([&] { lanes_.branch(simplify(condition), body); });
}

Expr CoreBuilder::let(const std::string& name, const Expr& value, Interval range) {
  Expr simple = simplify(value);
  if (simple->operands.empty()) return simple;
  range = {std::max(range.lowest, simple->range.lowest), std::min(range.highest, simple->range.highest)};
  Var var = make_var(name, simple.type(), range);
  bind(var, simple);
  return var;
}

void CoreBuilder::bind(const Var& var, const Expr& value) {
  piece([&] { lanes_.add({LaneLet{var, simplify(value)}}); });
}

void CoreBuilder::issue(std::string name, Pipe pipe, std::vector<Operand> operands, std::string text) {
  uses_vectors_ = uses_vectors_ || (pipe == Pipe::V && !name.starts_with("copy"));
  piece([&] {
    for (Operand& operand : operands) {
      operand.value = simplify(operand.value);
      if (operand.kind != LaneOperand::Kind::In)
        touch(operand.value->buffer, pipe, operand.kind == LaneOperand::Kind::Out);
    }
    lanes_.add(instruction(std::move(name), operands, std::move(text)));
  });
}

Expr CoreBuilder::element(const Buffer& buffer, const Expr& offset) {
  touch(buffer, Pipe::S, false);
  return read(buffer, simplify(offset), 1);
}

void CoreBuilder::set_element(const Buffer& buffer, const Expr& offset, const Expr& value) {
  touch(buffer, Pipe::S, true);
  lanes_.add({LaneWrite{.buffer = buffer, .offset = simplify(offset), .value = value}});
}

void CoreBuilder::barrier(Pipe pipe) {
  lanes_.add(instruction("pipe_barrier", {}, fmt::format("PIPE_{}", name_of(pipe))));
}

void CoreBuilder::touch(const Buffer& buffer, Pipe pipe, bool is_write) {
  ensure(is_open_, "memory is touched outside any piece");
  if (!storage_of_.contains(buffer)) {
    launch_.global.push_back(buffer);
    storage_of_[buffer] = storages_.size();
    storages_.push_back({.is_global = true});
  }
  const size_t storage = storage_of_.at(buffer);
  if (!storages_[storage].is_global || writes(buffer)) touches_.push_back({storage, pipe, is_write});
}

void CoreBuilder::report(int site, const Expr& value, bool stops) {
  if (!launch_.reports) launch_.reports = make_line("reports", ScalarType::I64);
  if (stops) {
    lanes_.add(instruction("report_failure", {to(launch_.reports), site + 1, value}));
    lanes_.add(instruction(kReturn, {}));
    return;
  }
  if (!failed_site_) {
    failed_site_ = make_var("failed_site");
    failed_value_ = make_var("failed_value");
  }
  lanes_.branch(equal(failed_site_, index_constant(0)), [&] {
    lanes_.assign(failed_site_, index_constant(site + 1));
    lanes_.assign(failed_value_, value);
  });
}

CoreLaunch CoreBuilder::finish(bool doubles_buffers) {
  launch_.cores = is_serial_ ? 1 : static_cast<int>(std::min<int64_t>(tasks_, chip_.cores));
  launch_.core = make_var("core", ScalarType::I64, {0, launch_.cores - 1});
  if (tasks_ > 1) {
    std::vector<Piece> work = std::exchange(block_, {});
    const Expr fewest = index_constant(tasks_ / launch_.cores);
    const Expr count = select(less(launch_.core, index_constant(tasks_ % launch_.cores)), fewest + 1, fewest);
    turns("turn", let("turns", count), [&](const Expr& turn) {
      bind(task_, turn * launch_.cores + launch_.core);
      std::ranges::move(work, std::back_inserter(block_));
    });
  }
  if (!is_serial_) hoist_loads(block_);
  const BufferPlan plan(block_, storages_, chip_, doubles_buffers);
  launch_.used_bytes = plan.used_bytes();
  const FlagEnds ends = synchronize(block_, plan, is_serial_);

  LaneBlock work;
  LaneBlock& body = launch_.body = plan.declarations(nullptr);
  flatten(block_, plan, work, body);
  if (failed_site_) {
    for (const Var& var : {failed_site_, failed_value_}) body.push_back({LaneAssign{var, index_constant(0)}});
  }
  if (uses_vectors_) body.push_back(instruction("set_vector_mask", {-1, -1}));
  for (const LaneBlock* part : {&ends.first, &std::as_const(work), &ends.last}) append(body, *part);
  body.push_back(instruction("pipe_barrier", {}, "PIPE_ALL"));
  if (failed_site_) {
    body.push_back({LaneBranch{call(Op::Ne, {failed_site_, index_constant(0)}),
                               {instruction("report_failure", {to(launch_.reports), failed_site_, failed_value_})}}});
  }
  return std::move(launch_);
}

}  // namespace tw::ascend

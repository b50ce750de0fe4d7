#include "onnx/operators.h"

// Branches are chosen and loops unrolled while the model is imported.
namespace tw::onnx {
namespace {

constexpr int64_t kMostTurns = 10'000;

void require_turns(int64_t turns) {
  if (turns > kMostTurns)
    fail(Code::Unsupported, fmt::format("loops are unrolled, so one of over {} turns is not supported", kMostTurns));
}

/// What a loop carries from turn to turn, and what it collects.
class Turns {
 public:
  explicit Turns(Tensors start) : carried_(std::move(start)) {}

  [[nodiscard]] Operands carried() const { return {carried_.begin(), carried_.end()}; }

  void take(std::span<const Tensor> results) {
    require(results.size() >= carried_.size(), "its body has too few outputs");
    collected_.resize(results.size() - carried_.size());
    for (size_t at = 0; at < results.size(); ++at) {
      if (at < carried_.size()) carried_[at] = results[at];
      if (at >= carried_.size()) collected_[at - carried_.size()].push_back(results[at]);
    }
  }

  [[nodiscard]] Tensors finish(const Call& call, const Integers& axes = {}, const Integers& directions = {}) const {
    if (carried_.size() + collected_.size() < call.outputs.size())
      fail(Code::Unsupported, "collecting the outputs of a loop that has no turns is not supported");
    Tensors results = carried_;
    for (size_t at = 0; at < collected_.size(); ++at) {
      Tensors slices;
      const size_t axis = ops::axis_in("it", at < axes.size() ? axes[at] : 0, ops::rank_of(collected_[at].front()) + 1);
      for (const Tensor& each : collected_[at]) {
        ops::require_shape("it", "in each turn an output", each, collected_[at].front().shape());
        slices.push_back(
            ops::reshape(each, ops::joined({ops::part(each.shape(), 0, axis), {1}, ops::part(each.shape(), axis)})));
      }
      if (at < directions.size() && directions[at] != 0) slices = {slices.rbegin(), slices.rend()};
      results.push_back(ops::concat(slices, static_cast<int64_t>(axis)));
    }
    return results;
  }

 private:
  Tensors carried_;
  std::vector<Tensors> collected_;
};

Results loop(const Call& call) {
  const int64_t most = call.has(0) ? call.integer_in(0) : INT64_MAX;
  Turns turns(call.all(2));
  for (int64_t turn = 0, goes_on = call.has(1) ? call.integer_in(1) : 1; turn < most && goes_on != 0; ++turn) {
    require_turns(turn + 1);
    Operands inputs = turns.carried();
    inputs.insert(inputs.begin(), {call.constant({}, {turn}), filled({}, true, Type::Bool)});
    const Tensors results = call.context.run(call.graph("body"), inputs);
    require(!results.empty() && ops::product_of(results.front().shape()).constant() == 1,
            "its body must give a condition first");
    if (call.has(1)) goes_on = call.context.elements(results.front(), results).front().integer;
    turns.take(std::span(results).subspan(1));
  }
  return turns.finish(call);
}

Results scan(const Call& call) {
  if (call.opset < 9) fail(Code::Unsupported, "its form before opset 9, with a batch, is not supported");
  const Tensors inputs = call.all();
  const int64_t count = call.integer("num_scan_inputs");
  require(count >= 1 && count <= std::ssize(inputs), "its num_scan_inputs is out of range");
  const Tensors scanned(inputs.end() - count, inputs.end());
  const auto list = [&](std::string_view name) { return call.list(name).value_or(Integers(scanned.size())); };
  const Integers axes = list("scan_input_axes");
  const Integers directions = list("scan_input_directions");
  require(axes.size() == scanned.size() && directions.size() == scanned.size(),
          "it needs an axis and a direction for each input");
  const auto length_of = [&](size_t at) {
    return extents(scanned[at])[ops::axis_in("it", axes[at], ops::rank_of(scanned[at]))];
  };
  const int64_t length = length_of(0);
  require_turns(length);
  Turns turns({inputs.begin(), inputs.end() - count});
  for (int64_t turn = 0; turn < length; ++turn) {
    Operands own = turns.carried();
    for (size_t at = 0; at < scanned.size(); ++at) {
      require(length_of(at) == length, "its inputs differ in length");
      const int64_t place = directions[at] != 0 ? length - 1 - turn : turn;
      Integers shape = extents(scanned[at]);
      shape.erase(shape.begin() + static_cast<ptrdiff_t>(ops::axis_in("it", axes[at], std::ssize(shape))));
      own.emplace_back(reshaped(ops::slice(scanned[at], axes[at], place, place + 1), shape));
    }
    turns.take(call.context.run(call.graph("body"), own));
  }
  return turns.finish(call, list("scan_output_axes"), list("scan_output_directions"));
}

}  // namespace

Operators control_operators() {
  const auto branch = [](const Call& call) {
    return call.context.run(call.graph(call.integer_in(0) != 0 ? "then_branch" : "else_branch"), {});
  };
  return {{"If", "then_branch else_branch", branch, SIZE_MAX},
          {"Loop", "body", loop, SIZE_MAX},
          {"Scan", "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
           scan, SIZE_MAX}};
}

}  // namespace tw::onnx

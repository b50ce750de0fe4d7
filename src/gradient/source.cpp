#include "gradient/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "gradient/expression_text.h"
#include "lang/source_limits.h"

namespace tw::gradient {
namespace {

std::string bracketed(const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("[{}]", fmt::join(items, ", "));
}

class KernelWriter {
 public:
  explicit KernelWriter(const PureKernel& kernel) : kernel_(kernel) {}

  std::string run() {
    for (const Size& size : kernel_.sizes) writer_.bind(size.var, true);
    for (const Buffer& parameter : kernel_.parameters) writer_.name_tensor(parameter);
    for (const Buffer& result : kernel_.results) writer_.name_tensor(result);
    for (const Step& step : kernel_.steps) writer_.name_tensor(step.tensor);
    std::string text = signature() + " {\n";
    ExprSet required;
    for (const auto& [name, slack] : kernel_.requirements) {
      if (!required.insert(slack).second) continue;
      // The language has no assertion, but it refuses a negative extent.
      const Var index = make_count("i");
      text +=
          fmt::format("  {}[{}] = 0\n", writer_.take_name(name), writer_.bind_range({index, index_constant(0), slack}));
      writer_.release(index);
    }
    for (const Step& step : kernel_.steps) {
      text += definition(step);
      for (const Accumulation& addition : step.additions) text += loops(step.tensor, addition);
      if (text.size() >= lang::kMaxSourceBytes) {
        fail(Code::Limit, "the source of the gradient is longer than 1 MiB", {}, "split the kernel into several");
      }
    }
    return text + "}\n";
  }

 private:
  std::string signature() {
    std::vector<std::string> parameters;
    for (const Buffer& parameter : kernel_.parameters) {
      std::vector<std::string> extents;
      for (const Expr& extent : parameter->shape) extents.push_back(writer_.write(extent).text);
      parameters.push_back(
          fmt::format("{}: {}{}", writer_.name_of(parameter), name_of(parameter->type), bracketed(extents)));
    }
    for (const Size& size : kernel_.sizes) {
      if (!size.declared && is_given_by_shape(size, kernel_.parameters)) continue;
      parameters.push_back(size.var->name + ": size" +
                           (size.default_value ? fmt::format(" = {}", *size.default_value) : ""));
    }
    std::vector<std::string> results;
    results.reserve(kernel_.results.size());
    for (const Buffer& result : kernel_.results) results.push_back(writer_.name_of(result));
    return fmt::format("kernel {}({}) -> {}", kernel_.name, fmt::join(parameters, ", "),
                       results.size() == 1 ? results[0] : fmt::format("({})", fmt::join(results, ", ")));
  }

  std::string definition(const Step& step) {
    std::vector<std::string> ranges;
    for (const Level& level : nest_of(step)) ranges.push_back(writer_.bind_range(level, step.value));
    const bool is_result = std::ranges::count(kernel_.results, step.tensor) > 0;
    const Text value = writer_.write_typed(step.value, !is_result);
    writer_.set_type(step.tensor, value.type);
    for (const Var& index : step.indices) writer_.release(index);
    return fmt::format("  {}{} = {}\n", writer_.name_of(step.tensor), bracketed(ranges), value.text);
  }

  std::string loops(const Buffer& tensor, const Accumulation& addition) {
    std::string text = "  ";
    std::string ending;
    for (const Level& level : addition.nest) {
      const bool goes_on = level.index && &level != addition.nest.data() && (&level - 1)->index;
      if (goes_on) {
        text.replace(text.size() - 3, 3, ", " + writer_.bind_range(level) + " { ");
      } else {
        text += (level.index ? "for " + writer_.bind_range(level) : "if " + writer_.write(level.guard).text) + " { ";
        ending += " }";
      }
    }
    text += writer_.write_element(tensor, addition.subscripts) + " += " + writer_.write_typed(addition.term).text;
    for (const Level& level : addition.nest) {
      if (level.index) writer_.release(level.index);
    }
    return text + ending + "\n";
  }

  const PureKernel& kernel_;
  ExpressionWriter writer_;
};

}  // namespace

std::string source_of(const PureKernel& kernel) { return KernelWriter(kernel).run(); }

bool is_given_by_shape(const Size& size, const std::vector<Buffer>& parameters) {
  return std::ranges::any_of(parameters,
                             [&](const Buffer& each) { return std::ranges::count(each->shape, size.var) > 0; });
}

}  // namespace tw::gradient

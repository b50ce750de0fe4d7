#include "gradient/shifts.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace tw::gradient {
namespace {

/// What happens to a value when each element of the maximum grows by some amount `d` of its own.
struct Response {
  enum class Kind : uint8_t {
    None,
    Added,   // it grows by `rate * d[place]`
    Scaled,  // it is multiplied by `exp(rate * d[place])`
    Other,
  };
  Kind kind = Kind::None;
  double rate = 0;
  std::vector<Expr> place;

  bool operator==(const Response&) const = default;
};
using Kind = Response::Kind;

Response times(Response response, double factor) {
  response.rate *= factor;
  return response;
}

/// For a sum of `Added` values, or a product of `Scaled` ones.
Response combine(Kind kind, const Response& a, const Response& b) {
  if ((a.kind != kind && a.kind != Kind::None) || (b.kind != kind && b.kind != Kind::None)) return {Kind::Other};
  if (a.kind == Kind::None) return b;
  if (b.kind == Kind::None) return a;
  if (a.place != b.place) return {Kind::Other};
  return a.rate == -b.rate ? Response{} : Response{kind, a.rate + b.rate, a.place};
}

Response convert(Response response, Kind from, Kind to) {
  response.kind = response.kind == from ? to : Kind::Other;
  return response;
}

/// Whether `value` is a constant that this response leaves as it is.
bool absorbs(const Expr& value, const Response& response) {
  if (value.op() != Op::Const || !is_float(value.type())) return false;
  return response.kind == Kind::Scaled ? value->value.real() == 0 : std::isinf(value->value.real());
}

class ShiftAnalysis {
 public:
  bool cancels(const PureKernel& kernel, const Step& shift) {
    responses_[shift.tensor] = {&shift, {Kind::Added, 1, shift.indices}};
    for (const Step* step = &shift + 1; step != kernel.steps.data() + kernel.steps.size(); ++step) {
      Response response = of(step->value);
      if (!step->additions.empty()) {
        for_each_expression(*step, [&](const Expr& expr) {
          if (of(expr).kind != Kind::None) response = {Kind::Other};
        });
      }
      if (response.kind != Kind::None) responses_[step->tensor] = {step, response};
    }
    return std::ranges::none_of(kernel.results, [&](const Buffer& result) { return responses_.contains(result); });
  }

 private:
  Response of(const Expr& expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    std::vector<Response> parts;
    for (const Expr& operand : expr->operands) parts.push_back(of(operand));
    const bool is_still = std::ranges::all_of(parts, [](const Response& part) { return part.kind == Kind::None; });
    Response response = !is_still ? of_operation(expr, parts) : expr.op() == Op::Load ? of_element(expr) : Response{};
    return done_[expr] = std::move(response);
  }

  Response of_element(const Expr& element) const {
    const auto found = responses_.find(element->buffer);
    if (found == responses_.end()) return {};
    auto [step, response] = found->second;
    for (Expr& subscript : response.place) {
      subscript = value_at({.indices = step->indices, .value = subscript}, element->operands);
    }
    return response;
  }

  static Response of_operation(const Expr& expr, const std::vector<Response>& parts) {
    if (!is_float(expr.type())) return {Kind::Other};
    const Response& a = parts.front();
    const Response& b = parts.back();
    switch (expr.op()) {
      case Op::Cast: return a;
      case Op::Neg: return a.kind == Kind::Added ? times(a, -1) : a;
      case Op::Add:
      case Op::Sub:
        return a.kind == Kind::Scaled && a == b ? a : combine(Kind::Added, a, times(b, expr.op() == Op::Add ? 1 : -1));
      case Op::Mul:
        if (a.kind == Kind::Added && expr[1].op() == Op::Const) return times(a, expr[1]->value.real());
        if (b.kind == Kind::Added && expr[0].op() == Op::Const) return times(b, expr[0]->value.real());
        return combine(Kind::Scaled, a, b);
      case Op::Div: return combine(Kind::Scaled, a, times(b, -1));
      case Op::Exp: return convert(a, Kind::Added, Kind::Scaled);
      case Op::Log: return convert(a, Kind::Scaled, Kind::Added);
      case Op::Select:
        if (a.kind != Kind::None) return {Kind::Other};
        if (parts[1] == b || absorbs(expr[2], parts[1])) return parts[1];
        return absorbs(expr[1], b) ? b : Response{Kind::Other};
      case Op::Reduce: {
        const bool is_shared = std::ranges::none_of(b.place, [&](const Expr& each) { return uses(each, expr[0]); });
        const bool is_plain = parts[1].kind == Kind::None && parts[2].kind == Kind::None;
        return expr->reduction == ReduceKind::Sum && is_shared && is_plain ? convert(b, Kind::Scaled, Kind::Scaled)
                                                                           : Response{Kind::Other};
      }
      default: return {Kind::Other};
    }
  }

  std::unordered_map<Buffer, std::pair<const Step*, Response>> responses_;
  ExprMap<Response> done_;
};

}  // namespace

BufferSet find_cancelled_shifts(const PureKernel& kernel) {
  BufferSet shifts;
  for (const Step& step : kernel.steps) {
    const Expr& value = uncast(step.value);
    const bool is_maximum = value.op() == Op::Reduce && value->reduction == ReduceKind::Max;
    if (is_maximum && is_float(step.tensor->type) && ShiftAnalysis().cancels(kernel, step)) shifts.insert(step.tensor);
  }
  return shifts;
}

}  // namespace tw::gradient

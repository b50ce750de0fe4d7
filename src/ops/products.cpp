#include <algorithm>
#include <map>

#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

/// A letter, or below 0 a dimension that `...` stands for, counted from the last.
using Label = int;
using Labels = std::vector<Label>;

[[noreturn]] void refuse_equation(const std::string& equation, std::string_view why) {
  refuse(tw::Code::Shape, fmt::format("einsum cannot use '{}': {}", equation, why), "write it as in 'bij,bjk->bik'");
}

/// `...` stands for `dots` dimensions, or without that for those that the letters leave of `rank`.
Labels read_labels(const std::string& equation, std::string term, int64_t rank, std::optional<int64_t> dots = {}) {
  const size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos) term.erase(ellipsis, 3);
  if (!std::ranges::all_of(term, [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }))
    refuse_equation(equation, "a term has letters, and `...` at most once");
  const int64_t count = ellipsis == std::string::npos ? 0 : dots.value_or(rank - std::ssize(term));
  if (count < 0 || (!dots && std::ssize(term) + count != rank))
    refuse_equation(equation, fmt::format("the term '{}' is for an operand of rank {}", term, rank));
  Labels labels(term.begin(), term.end());
  for (Label dot = 1; dot <= count; ++dot) labels.insert(labels.begin() + static_cast<ptrdiff_t>(ellipsis), -dot);
  return labels;
}

struct Term {
  Tensor tensor;
  Labels labels;
};

Term contract(const std::vector<Term>& terms, const Labels& kept, const std::map<Label, Expr>& extents) {
  Exprs shape;
  for (const Label label : kept) shape.push_back(extents.at(label));
  const auto element = [&](const Exprs& indices) {
    std::map<Label, Expr> index_of;
    for (size_t at = 0; at < kept.size(); ++at) index_of.emplace(kept[at], indices[at]);
    Exprs over;
    Exprs factors;
    for (const Term& term : terms) {
      Exprs subscripts;
      for (const Label label : term.labels) {
        if (!index_of.contains(label)) index_of.emplace(label, over.emplace_back(reduce_axis(extents.at(label))));
        subscripts.push_back(index_of.at(label));
      }
      factors.push_back(element_at(term.tensor, subscripts));
    }
    const Expr product = factors.size() == 1 ? factors[0] : wide_product(factors[0], factors[1]);
    return over.empty() ? product : tilewright::sum(product, over);
  };
  return {define("einsum", shape, element), kept};
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  require_rank("matmul", a, 1);
  require_rank("matmul", b, 1);
  const Exprs left = a.shape();
  const Exprs right = b.shape();
  const size_t rows = left.size() > 1 ? 1 : 0;
  const size_t columns = right.size() > 1 ? 1 : 0;
  const Exprs left_batch = part(left, 0, left.size() - 1 - rows);
  const Exprs right_batch = part(right, 0, right.size() - 1 - columns);
  if (!is_same(left.back(), right[right_batch.size()])) {
    refuse(tw::Code::Shape, fmt::format("matmul cannot multiply the shapes {} and {}", describe(left), describe(right)),
           "the columns of the first must be as many as the rows of the second");
  }
  const Exprs batch = broadcast("matmul", left_batch, right_batch);
  const Exprs shape =
      joined({batch, part(left, left_batch.size(), left.size() - 1), part(right, right.size() - columns)});
  return define("matmul", shape, [&](const Exprs& indices) {
    const Exprs outer = part(indices, 0, batch.size());
    const Expr k = reduce_axis(left.back());
    return tilewright::sum(
        wide_product(
            a[joined({broadcast_subscripts(left_batch, outer), part(indices, batch.size(), batch.size() + rows), {k}})],
            b[joined({broadcast_subscripts(right_batch, outer), {k}, part(indices, batch.size() + rows)})]),
        k);
  });
}

Tensor einsum(const std::string& equation, const Tensors& operands) {
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = std::min(text.find("->"), text.size());
  if (std::count(text.begin(), text.begin() + static_cast<ptrdiff_t>(arrow), ',') + 1 != std::ssize(operands))
    refuse_equation(equation, fmt::format("it is given {} operands", operands.size()));
  std::vector<Term> terms;
  std::map<Label, Expr> extents;
  std::map<Label, int> counts;
  for (size_t start = 0; const Tensor& operand : operands) {
    const size_t end = std::min(text.find(',', start), arrow);
    const Labels& labels =
        terms.emplace_back(Term{operand, read_labels(equation, text.substr(start, end - start), rank_of(operand))})
            .labels;
    for (size_t at = 0; at < labels.size(); ++at) {
      Expr& extent = extents.emplace(labels[at], 1).first->second;
      extent = broadcast("einsum", {extent}, {operand.shape()[at]}).front();
      const auto twin = static_cast<size_t>(std::ranges::find(labels, labels[at]) - labels.begin());
      if (!is_same(operand.shape()[twin], operand.shape()[at]))
        refuse_equation(equation, "a letter that a term repeats has two extents");
      ++counts[labels[at]];
    }
    start = end + 1;
  }
  Labels result;
  for (const auto& [label, count] : counts) {
    if (label < 0 || (count == 1 && arrow == text.size())) result.push_back(label);
  }
  if (arrow < text.size() && !result.empty() && text.find("...", arrow) == std::string::npos)
    refuse_equation(equation, "the result lacks `...`");
  if (arrow < text.size()) result = read_labels(equation, text.substr(arrow + 2), 0, std::ssize(result));
  for (const Label label : result) {
    if (!counts.contains(label) || std::ranges::count(result, label) > 1)
      refuse_equation(equation, fmt::format("the result's '{}' must be in an operand, and in the result once",
                                            static_cast<char>(label)));
  }
  // Two at a time from the left, since all at once would multiply their costs.
  while (terms.size() > 2) {
    Labels kept;
    for (const auto& [label, count] : counts) {
      const auto has_it = [wanted = label](const Term& term) { return std::ranges::count(term.labels, wanted) > 0; };
      const bool is_needed =
          std::ranges::count(result, label) > 0 || std::any_of(terms.begin() + 2, terms.end(), has_it);
      if (is_needed && (has_it(terms[0]) || has_it(terms[1]))) kept.push_back(label);
    }
    terms[1] = contract({terms[0], terms[1]}, kept, extents);
    terms.erase(terms.begin());
  }
  return contract(terms, result, extents).tensor;
}

}  // namespace tilewright::ops

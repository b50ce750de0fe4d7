#include "tile/alignment.h"

#include <algorithm>

#include "expr/buffer_bytes.h"
#include "expr/linear.h"
#include "expr/traverse.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw {

bool is_aligned_run(const Expr& access, const Var& lane, int64_t count, const Alignments& alignments) {
  if (count == 1) return true;
  const auto known = alignments.find(access->buffer);
  if (known != alignments.end() && known->second % (count * bytes_of(access.type())) != 0) return false;
  const LinearForm offset = linear_form(access.op() == Op::Read ? access[0] : element_offset(access));
  return offset.coefficient_of(lane) == 1 && offset.constant % count == 0 &&
         std::ranges::all_of(offset.terms, [&](const LinearForm::Term& term) {
           return term.atom == lane || (term.coefficient % count == 0 && !uses(term.atom, lane));
         });
}

int64_t span_bytes(const Buffer& buffer) {
  const std::vector<int64_t> extents = extents_of(buffer);
  const std::vector<int64_t> strides = strides_of(buffer);
  int64_t elements = 1;
  for (size_t i = 0; i < extents.size(); ++i) {
    elements = saturating_add(elements, saturating_mul(std::max<int64_t>(extents[i] - 1, 0), std::abs(strides[i])));
  }
  return saturating_mul(elements, bytes_of(buffer->type));
}

bool fills_words(const Buffer& buffer, int64_t alignment, int64_t word_bytes) {
  const bool ascends = std::ranges::all_of(buffer->strides, [](int64_t stride) { return stride >= 0; });
  const int64_t bytes = bytes_of(buffer);
  return alignment % word_bytes == 0 && ascends && span_bytes(buffer) == bytes && bytes % word_bytes == 0;
}

}  // namespace tw

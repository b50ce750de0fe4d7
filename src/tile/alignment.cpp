#include "tile/alignment.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/traverse.h"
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

}  // namespace tw

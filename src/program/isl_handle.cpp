#include "program/isl_handle.h"

#include <isl/aff.h>
#include <isl/ast.h>
#include <isl/ast_build.h>
#include <isl/constraint.h>
#include <isl/ctx.h>
#include <isl/id.h>
#include <isl/map.h>
#include <isl/options.h>
#include <isl/schedule.h>
#include <isl/schedule_node.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/union_map.h>
#include <isl/union_set.h>
#include <isl/val.h>

#include <tuple>

#include "support/diagnostic.h"

namespace tw::isl {
namespace {

constexpr int64_t kLargestInteger = int64_t{1} << 60;

template <typename Object>
struct Functions {
  Object* (*copy)(Object*);
  Object* (*release)(Object*);
};

template <typename Object>
Functions(Object* (*)(Object*), Object* (*)(Object*)) -> Functions<Object>;

constexpr std::tuple kFunctions{
    Functions{isl_aff_copy, isl_aff_free},
    Functions{isl_ast_build_copy, isl_ast_build_free},
    Functions{isl_ast_expr_copy, isl_ast_expr_free},
    Functions{isl_ast_node_copy, isl_ast_node_free},
    Functions{isl_basic_map_copy, isl_basic_map_free},
    Functions{isl_basic_set_copy, isl_basic_set_free},
    Functions{isl_constraint_copy, isl_constraint_free},
    Functions{isl_id_copy, isl_id_free},
    Functions{isl_map_copy, isl_map_free},
    Functions{isl_multi_aff_copy, isl_multi_aff_free},
    Functions{isl_multi_id_copy, isl_multi_id_free},
    Functions{isl_multi_val_copy, isl_multi_val_free},
    Functions{isl_pw_aff_copy, isl_pw_aff_free},
    Functions{isl_schedule_copy, isl_schedule_free},
    Functions{isl_schedule_node_copy, isl_schedule_node_free},
    Functions{isl_set_copy, isl_set_free},
    Functions{isl_space_copy, isl_space_free},
    Functions{isl_union_map_copy, isl_union_map_free},
    Functions{isl_union_set_copy, isl_union_set_free},
    Functions{isl_val_copy, isl_val_free},
};

}  // namespace

template <typename Object>
Object* Counting<Object>::copy(Object* object) {
  return std::get<Functions<Object>>(kFunctions).copy(object);
}

template <typename Object>
void Counting<Object>::release(Object* object) {
  std::get<Functions<Object>>(kFunctions).release(object);
}

template struct Counting<isl_aff>;
template struct Counting<isl_ast_build>;
template struct Counting<isl_ast_expr>;
template struct Counting<isl_ast_node>;
template struct Counting<isl_basic_map>;
template struct Counting<isl_basic_set>;
template struct Counting<isl_constraint>;
template struct Counting<isl_id>;
template struct Counting<isl_map>;
template struct Counting<isl_multi_aff>;
template struct Counting<isl_multi_id>;
template struct Counting<isl_multi_val>;
template struct Counting<isl_pw_aff>;
template struct Counting<isl_schedule>;
template struct Counting<isl_schedule_node>;
template struct Counting<isl_set>;
template struct Counting<isl_space>;
template struct Counting<isl_union_map>;
template struct Counting<isl_union_set>;
template struct Counting<isl_val>;

Context make_context(uint64_t budget) {
  Context context(isl_ctx_alloc(), isl_ctx_free);
  isl_options_set_on_error(context.get(), ISL_ON_ERROR_CONTINUE);
  isl_ctx_set_max_operations(context.get(), budget);
  return context;
}

Set operator&(const Set& a, const Set& b) { return make(isl_set_intersect, a, b); }
Set operator|(const Set& a, const Set& b) { return make(isl_set_coalesce, make(isl_set_union, a, b)); }
Set operator-(const Set& a, const Set& b) { return make(isl_set_coalesce, make(isl_set_subtract, a, b)); }
Map operator&(const Map& a, const Map& b) { return make(isl_map_intersect, a, b); }
Map operator|(const Map& a, const Map& b) { return make(isl_map_union, a, b); }
Function operator+(const Function& a, const Function& b) { return make(isl_pw_aff_add, a, b); }
Function operator-(const Function& a, const Function& b) { return make(isl_pw_aff_sub, a, b); }
Set below(const Function& a, const Function& b) { return make(isl_pw_aff_lt_set, a, b); }
Set at_most(const Function& a, const Function& b) { return make(isl_pw_aff_le_set, a, b); }
Set same(const Function& a, const Function& b) { return make(isl_pw_aff_eq_set, a, b); }

void fail_budget() { fail(Code::Limit, "the analysis of these loops is past its budget"); }

bool truth(int answer) { return count(answer) != 0; }

unsigned count(int answer) {
  if (answer < 0) fail_budget();
  return static_cast<unsigned>(answer);
}

int64_t integer(const Number& number) {
  if (!truth(isl_val_is_int(number.get())) || isl_val_cmp_si(number.get(), kLargestInteger) > 0 ||
      isl_val_cmp_si(number.get(), -kLargestInteger) < 0) {
    fail_budget();
  }
  return isl_val_get_num_si(number.get());
}

bool is_empty(const Set& set) { return truth(isl_set_is_empty(set.get())); }
bool is_empty(const Map& map) { return truth(isl_map_is_empty(map.get())); }
bool is_subset(const Set& part, const Set& whole) { return truth(isl_set_is_subset(part.get(), whole.get())); }

}  // namespace tw::isl

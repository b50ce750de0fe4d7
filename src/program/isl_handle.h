#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

struct isl_aff;
struct isl_ast_build;
struct isl_ast_expr;
struct isl_ast_node;
struct isl_basic_map;
struct isl_basic_set;
struct isl_constraint;
struct isl_ctx;
struct isl_id;
struct isl_map;
struct isl_multi_aff;
struct isl_multi_id;
struct isl_multi_val;
struct isl_pw_aff;
struct isl_schedule;
struct isl_schedule_node;
struct isl_set;
struct isl_space;
struct isl_union_map;
struct isl_union_set;
struct isl_val;

namespace tw::isl {

template <typename Object>
struct Counting {
  static Object* copy(Object* object);
  static void release(Object* object);
};

/// Owns an isl object. Null stands for an exhausted budget, and isl passes it on through every call.
template <typename Object>
class Handle {
 public:
  Handle() = default;
  explicit Handle(Object* object) : object_(object) {}
  Handle(const Handle& other) : object_(other.copy()) {}
  Handle(Handle&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Handle& operator=(Handle other) {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Handle() { Counting<Object>::release(object_); }

  [[nodiscard]] Object* get() const { return object_; }
  [[nodiscard]] Object* copy() const { return Counting<Object>::copy(object_); }

 private:
  Object* object_ = nullptr;
};

using Function = Handle<isl_pw_aff>;
using Map = Handle<isl_map>;
using Name = Handle<isl_id>;
using Number = Handle<isl_val>;
using Set = Handle<isl_set>;
using Space = Handle<isl_space>;

template <typename Value>
Value given(Value value) {
  return value;
}

template <typename Object>
Object* given(const Handle<Object>& handle) {
  return handle.copy();
}

/// Calls a function of isl that gives an object. It takes a copy of each Handle: pass `get()` for one that it keeps.
template <typename Result, typename... Parameters, typename... Arguments>
Handle<Result> make(Result* (*function)(Parameters...), const Arguments&... arguments) {
  return Handle<Result>(function(static_cast<Parameters>(given(arguments))...));
}

/// It must outlive its objects.
using Context = std::unique_ptr<isl_ctx, void (*)(isl_ctx*)>;

/// A context in which every call fails once isl has made `budget` operations, which is the same on every machine.
Context make_context(uint64_t budget);

Set operator&(const Set& a, const Set& b);
Set operator|(const Set& a, const Set& b);
Set operator-(const Set& a, const Set& b);
Map operator&(const Map& a, const Map& b);
Map operator|(const Map& a, const Map& b);
Function operator+(const Function& a, const Function& b);
Function operator-(const Function& a, const Function& b);
Set below(const Function& a, const Function& b);
Set at_most(const Function& a, const Function& b);
Set same(const Function& a, const Function& b);

/// Fails with `limit`. The questions below call it when isl gives no answer.
[[noreturn]] void fail_budget();
/// Of an `isl_bool`.
bool truth(int answer);
/// Of an `isl_size`.
unsigned count(int answer);
/// Also fails for a number that is no integer, or that is too large to compute with.
int64_t integer(const Number& number);
bool is_empty(const Set& set);
bool is_empty(const Map& map);
bool is_subset(const Set& part, const Set& whole);

}  // namespace tw::isl

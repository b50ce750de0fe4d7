#include "call.h"

#include <algorithm>
#include <random>

#include "lang/module.h"
#include "program/interpreter.h"

namespace tw {
namespace {

std::vector<const std::byte*> addresses_of(const std::vector<std::vector<std::byte>>& memory) {
  std::vector<const std::byte*> addresses;
  addresses.reserve(memory.size());
  for (const auto& bytes : memory) addresses.push_back(bytes.data());
  return addresses;
}

}  // namespace

Program parse(const std::string& source) {
  const Module module = parse_module({.name = "test.tw", .text = source});
  return elaborate(module, module.find_kernel(), {});
}

Program specialized(const std::string& source, const SizeValues& sizes) {
  const Program program = parse(source);
  return specialize(program, std::vector<std::optional<ArgumentLayout>>(program.parameters.size()), sizes);
}

std::optional<Diagnostic> failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.diagnostic();
  }
  return std::nullopt;
}

std::string error_of(const std::function<void()>& action) {
  const std::optional<Diagnostic> failure = failure_of(action);
  return failure ? std::string(name_of(failure->code)) + ": " + failure->message : "no error";
}

Call::Call(Program program) : program_(std::move(program)), tensors_(program_.parameters) {
  tensors_.insert(tensors_.end(), program_.results.begin(), program_.results.end());
  for (const Buffer& tensor : tensors_) memory_.emplace_back(element_count(tensor) * bytes_of(tensor->type));
}

size_t Call::find(const std::string& tensor) const {
  const auto found = std::ranges::find(tensors_, tensor, &BufferNode::name);
  ensure(found != tensors_.end(), "no such tensor");
  return static_cast<size_t>(found - tensors_.begin());
}

void Call::set(const std::string& tensor, int64_t position, double value) {
  const size_t i = find(tensor);
  const ScalarType type = tensors_[i]->type;
  store_scalar(type, &memory_[i].at(static_cast<size_t>(position * bytes_of(type))),
               cast_scalar(type, ScalarType::F64, Scalar::of_real(value)));
}

void Call::generate(const std::string& tensor, const std::function<double(int64_t)>& value_at) {
  const int64_t count = element_count(tensors_[find(tensor)]);
  for (int64_t i = 0; i < count; ++i) set(tensor, i, value_at(i));
}

void Call::fill(const std::string& tensor, const std::vector<double>& values) {
  generate(tensor, [&](int64_t i) { return values.at(static_cast<size_t>(i)); });
}

double Call::get(const std::string& tensor, int64_t position) const {
  const size_t i = find(tensor);
  const ScalarType type = tensors_[i]->type;
  const Scalar value = load_scalar(type, &memory_[i].at(static_cast<size_t>(position * bytes_of(type))));
  return cast_scalar(ScalarType::F64, type, value).real();
}

std::vector<double> Call::values(const std::string& tensor) const {
  std::vector<double> values(static_cast<size_t>(element_count(tensors_[find(tensor)])));
  for (size_t i = 0; i < values.size(); ++i) values[i] = get(tensor, static_cast<int64_t>(i));
  return values;
}

void Call::randomize(unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> real(-1, 1);
  for (const Buffer& tensor : program_.parameters) {
    generate(tensor->name,
             [&](int64_t) { return is_float(tensor->type) ? real(random) : static_cast<double>(random() % 5); });
  }
}

void Call::run() { run(program_); }

void Call::run_as(const std::string& source, const SizeValues& sizes) {
  std::vector<std::optional<ArgumentLayout>> layouts;
  layouts.reserve(program_.parameters.size());
  for (const Buffer& tensor : program_.parameters) layouts.emplace_back(ArgumentLayout{.shape = extents_of(tensor)});
  run(specialize(parse(source), layouts, sizes));
}

void Call::run(const Program& program) {
  remember_arguments();
  std::vector<std::byte*> addresses;
  addresses.reserve(memory_.size());
  for (auto& bytes : memory_) addresses.push_back(bytes.data());
  interpret(program, addresses);
}

Verification Call::verify(int64_t effort) const {
  return tw::verify(program_, addresses_of(before_), addresses_of(memory_), processor_, 0, effort);
}

std::string Call::verdict(int64_t effort) const {
  return error_of([&] { static_cast<void>(verify(effort)); });
}

}  // namespace tw

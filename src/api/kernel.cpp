#include "tilewright/kernel.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

#include "api/call.h"
#include "api/internals.h"
#include "lang/source_limits.h"
#include "support/read_file.h"

namespace tilewright {
namespace {

tw::KernelOptions inner_options(const Options& options) {
  const std::optional<tw::Precision> precision = tw::parse_precision(options.precision);
  if (!precision) {
    tw::fail(tw::Code::Type, fmt::format("there is no precision '{}'", options.precision), {},
             R"(the precisions are "f32" and "tf32")");
  }
  tw::KernelOptions inner{.kernel = options.kernel,
                          .target = options.target.value_or("cpu"),
                          .threads = options.threads,
                          .tile = options.tile,
                          .precision = *precision,
                          .records = options.records,
                          .dynamic = options.dynamic};
  if (options.schedule) inner.schedule = {"<schedule>", options.schedule->text()};
  return inner;
}

tw::SourceFile read_source(const std::string& path) {
  constexpr size_t kLimit = tw::lang::kMaxSourceBytes;
  std::optional<std::string> text = tw::try_read_file(path, kLimit + 1);
  if (!text) tw::fail(tw::Code::Io, fmt::format("cannot read '{}': {}", path, std::generic_category().message(errno)));
  if (text->size() > kLimit) {
    tw::fail(tw::Code::Limit, fmt::format("'{}' is longer than the limit of {} bytes", path, kLimit), {},
             "check that it is the file you meant, or keep fewer kernels in it");
  }
  return {path, std::move(*text)};
}

}  // namespace

struct Kernel::State {
  tw::KernelOptions options;
  bool has_target = false;
  std::shared_ptr<const tw::Kernel> inner;
  tw::LruCache<tw::CallPlan> plans{tw::kKeptSpecializations};

  std::vector<Array> call(const std::vector<Argument>& arguments, const std::vector<View>* out, const Sizes& sizes) {
    return tw::with_public_errors([&] {
      return tw::with_source(inner->source(), [&] { return tw::call_on_host(*inner, plans, arguments, out, sizes); });
    });
  }
};

std::vector<Array> Kernel::operator()(const std::vector<Argument>& arguments, const Sizes& sizes) const {
  return state_->call(arguments, nullptr, sizes);
}

void Kernel::run(const std::vector<Argument>& arguments, const std::vector<View>& out, const Sizes& sizes) const {
  state_->call(arguments, &out, sizes);
}

const std::string& Kernel::name() const { return state_->inner->name(); }
const std::string& Kernel::source() const { return state_->inner->source().text; }
const std::string& Kernel::target() const { return state_->inner->options().target.spelling; }
int Kernel::threads() const { return state_->inner->options().threads; }

Kernel Internals::make_kernel(tw::SourceFile source, const Options& options) {
  return tw::with_public_errors([&] {
    auto state = std::make_shared<Kernel::State>();
    state->options = inner_options(options);
    state->has_target = options.target.has_value();
    state->inner = std::make_shared<const tw::Kernel>(std::move(source), state->options);
    return Kernel(std::move(state));
  });
}

const std::shared_ptr<const tw::Kernel>& Internals::inner(const Kernel& kernel) { return kernel.state_->inner; }
const tw::KernelOptions& Internals::options(const Kernel& kernel) { return kernel.state_->options; }
bool Internals::has_target(const Kernel& kernel) { return kernel.state_->has_target; }

Kernel compile(std::string text, const Options& options) {
  return Internals::make_kernel({"<kernel>", std::move(text)}, options);
}

Kernel load(const std::string& path, const Options& options) {
  return tw::with_public_errors([&] { return Internals::make_kernel(read_source(path), options); });
}

}  // namespace tilewright

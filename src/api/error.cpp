#include <new>

#include "api/internals.h"

namespace tilewright {

Error Internals::make_error(const tw::Diagnostic& diagnostic) {
  return {tw::render(diagnostic),
          {std::string(tw::name_of(diagnostic.code)), diagnostic.message, diagnostic.loc.line,
           diagnostic.loc.line > 0 ? diagnostic.loc.column : 0, diagnostic.hint, diagnostic.tile}};
}

}  // namespace tilewright

namespace tw {

void rethrow_as_public() {
  try {
    throw;
  } catch (const Error& error) {
    throw tilewright::Internals::make_error(error.diagnostic());
  } catch (const std::bad_alloc&) {
    throw tilewright::Internals::make_error({.code = Code::Resources, .message = "the process ran out of memory"});
  }
}

}  // namespace tw

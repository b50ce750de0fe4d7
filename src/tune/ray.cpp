#include "tune/ray.h"

#include <fmt/core.h>

#include "tune/process.h"

namespace tw {

std::vector<std::string> list_ray_workers(const std::string& python, const std::string& address, std::string_view kind,
                                          const std::function<bool()>& gives_up) {
  constexpr double kLongestConnectSeconds = 60;
  try {
    Process lister({python, "-m", "tilewright._ray", "list", address, std::string(kind)});
    lister.await("tilewright-ray", {kLongestConnectSeconds, gives_up});
    return lister.ask("list", {}, {kLongestConnectSeconds, gives_up}).parts;
  } catch (const Error& error) {
    const std::string& hint = error.diagnostic().hint;
    fail(Code::Device, fmt::format("cannot use the Ray cluster at '{}': {}", address, error.diagnostic().message), {},
         hint.empty() ? "see that `ray status` reaches it, from a Python that has Tilewright" : hint);
  }
}

}  // namespace tw

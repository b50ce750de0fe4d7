#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace tw {

/// The targets that are present on this machine.
std::vector<Target> list_devices();

/// One JSON object, which `find_target` reads back from a file.
std::string to_json(const Target& target);
/// Reads that text, which came from the file `path`. Fails with `device`.
Target target_from_json(std::string_view text, std::string_view path);

/// Fails with `device`, naming what this machine lacks, unless code for `target` runs here.
void require_runnable(const Target& target);

}  // namespace tw

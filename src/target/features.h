#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace tw {

/// An instruction set extension that the compiler may use.
struct Feature {
  std::string_view name;
  Architecture architecture;
  std::string_view implies;  // names with spaces between, each earlier in the table
};

/// Null for a name that `architecture` does not have.
const Feature* find_feature(Architecture architecture, std::string_view name);
std::vector<std::string> feature_names(Architecture architecture);

/// A processor with these features, those that they imply, the widest vectors that they allow, and typical caches.
CpuDescription describe_cpu(Architecture architecture, std::vector<std::string> features);

std::string_view name_of(Architecture architecture);

}  // namespace tw

#include "tile/names.h"

#include "tile/mentions.h"

namespace tw {

NameSupply names_in(const TileProgram& program) {
  NameSupply names;
  for (const Buffer& argument : program.arguments) names.reserve(argument->name);
  for_each_name(program.body, [&](const std::string& name) { names.reserve(name); });
  return names;
}

}  // namespace tw

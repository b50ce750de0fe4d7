#pragma once

#include "schedule/polyhedral/generator.h"
#include "schedule/polyhedral/options.h"

namespace tw::polyhedral {

/// Makes the loops of a nest from the outside in. Its components, or fused groups of them, run one after another. Each
/// gets tiles or one loop, and what is left inside is a nest again, until a part is free of dependences and becomes an
/// operation. Every choice is checked against the dependences that are left, so a poor one costs only speed.
/// `local_depths` has, for each local, the loops as written across whose turns it keeps no value.
TileBlock schedule_nest(const Nest& nest, const std::map<Buffer, size_t>& local_depths, const Options& options,
                        const AffineTranslator& translator, Generator& generator);

}  // namespace tw::polyhedral

#pragma once

#include "schedule/gpu/online_form.h"

namespace tw {

/// Whether the chip's tensor cores can take the products, and are not asked to keep out.
bool suits_tensor_cores(const OnlineForm& form, const GpuDescription& gpu, const TileRequest& request);

/// The tile of the first product, for such a form: its columns are the points of a turn. If none that agrees with the
/// request fits, fails with the reason and with one that does. With no request it gives nothing instead.
std::optional<GpuTile> plan_online_tile(const OnlineForm& form, const GpuDescription& gpu, const TileRequest& request,
                                        int caution);

/// The instruction for a product with this many columns, in a loop whose first product has `first`.
MatrixShape instruction_like(const MatrixShape& first, int64_t columns);

/// The tile that the recipe would give the online loop around an operation of a fused program, if there is one.
std::optional<GpuTile> default_online_tile(const TileProgram& program, const std::string& op_name,
                                           const GpuDescription& gpu, const Alignments& alignments, int caution = 0);

/// What keeps the online loops of a fused program off the tensor cores, where the kernel's author can change that.
std::vector<std::string> advise_on_online_loops(const TileProgram& program, const GpuDescription& gpu,
                                                const Alignments& alignments);

}  // namespace tw

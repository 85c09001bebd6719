// Runs ir::Random, from one generator for each session.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/backend.h"

namespace skiff::runtime {

// This must come before any plan starts with these workspaces. Without a seed, the generator takes
// one from the system when it is first needed.
void SeedRandomNumbers(Workspaces& workspaces, std::optional<uint64_t> seed);
// After a rewind, the numbers that were drawn since the last mark come again.
void MarkRandomNumbers(Workspaces& workspaces);
void RewindRandomNumbers(Workspaces& workspaces);

std::unique_ptr<Executable> CompileRandom(const ir::Node& node);

}  // namespace skiff::runtime

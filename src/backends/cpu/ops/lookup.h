// Fuses a weighted sum of rows that are gathered from one table, which is how grid sampling and
// deformable convolution interpolate. As one step, it never writes the gathered rows to memory.
#pragma once

#include <memory>

#include "backends/cpu/exec/kernel.h"
#include "runtime/layout.h"

namespace skiff::cpu {

// Makes one operation of each gather(table, i) * w + gather(table, j) * v + ... The operation keeps
// the node of the first multiplication, whose epilogue starts with the additions. Among its inputs,
// the table replaces the first gather, each further term is replaced by its weights, and the
// indices are appended.
void MergeLookups(runtime::Layout& layout);

// Returns the number of terms, or zero if the operation is not such a sum.
int LookupTerms(const runtime::Operation& operation);
std::unique_ptr<Kernel> MakeLookup(const Source& source, int terms);

}  // namespace skiff::cpu

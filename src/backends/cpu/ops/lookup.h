// Weighted sums of rows that are picked from one table, which is how grid sampling and deformable
// convolution interpolate. In one step, the picked rows are never written out.
#pragma once

#include <memory>

#include "backends/cpu/exec/kernel.h"
#include "runtime/layout.h"

namespace skiff::cpu {

// Makes one operation of each gather(table, i) * w + gather(table, j) * v + ... It keeps the node
// of the first product, whose epilogue starts with the additions. The table stands in the place of
// the first gather, weights in those of the other products, and the indices follow the node's
// inputs.
void MergeLookups(runtime::Layout& layout);

// Zero unless the operation is such a sum.
int LookupTerms(const runtime::Operation& operation);
std::unique_ptr<Kernel> MakeLookup(Source& source, int terms);

}  // namespace skiff::cpu

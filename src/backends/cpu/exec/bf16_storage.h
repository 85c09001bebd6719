// Keeps tensors in bf16 from one kernel to the next, which halves their traffic. A storage becomes
// bf16 if all that use it can, and a GEMM that multiplies in bf16 is among them. So a part of a
// model that has no such GEMM stays exact.
//
// As with int8 (int8/storage.h), the arena plans such a storage as if it held floats. Its views
// keep their shapes, but their offsets and strides count 32-bit words.
#pragma once

#include <memory>
#include <span>

#include "backends/cpu/exec/kernel.h"
#include "runtime/layout.h"

namespace skiff::cpu {

// `kernels` has one for each of the layout's operations.
void StoreInBf16(runtime::Layout& layout, std::span<const std::unique_ptr<Kernel>> kernels);

}  // namespace skiff::cpu

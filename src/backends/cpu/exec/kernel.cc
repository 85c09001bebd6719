// Access to the constants of a kernel's node.
#include "backends/cpu/exec/kernel.h"

#include "backends/cpu/gemm/quantized.h"

namespace skiff::cpu {

Tensor Source::Constant(int input) const { return store.Evaluate(node.inputs[input]); }

bool Source::IsInt8() const { return quantized != nullptr && quantized->is_int8; }

}  // namespace skiff::cpu

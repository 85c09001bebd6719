// Access to the constants of a kernel's node.
#include "backends/cpu/exec/kernel.h"

namespace skiff::cpu {

Tensor Source::Constant(int input) const { return store.Evaluate(node.inputs[input]); }

}  // namespace skiff::cpu

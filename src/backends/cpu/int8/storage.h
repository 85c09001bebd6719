// Keeps a quantised model's tensors in int8 from one kernel to the next. A storage becomes int8 if
// all that write it quantise with one scale, and all that read it can read int8. Copies, max pools
// and nearest resizes take either type, but give the one that they get.
//
// The arena plans an int8 storage as if it held floats: four elements make one 32-bit word. Its
// views keep their shapes, but their offsets and strides count words.
#pragma once

#include "runtime/layout.h"

namespace skiff::cpu {

void StoreInInt8(runtime::Layout& layout);

// Whether StoreInInt8 has changed one of the operands of an operation that is no copy.
bool HasInt8Operand(const runtime::Operation& operation);
bool WritesInt8(const runtime::Operation& operation);

}  // namespace skiff::cpu

// Changing a program's bytes at random mostly gives a file that its reader refuses. So an input
// ends in a few edits, which are made to the decoded program and reach import and the kernels.
#pragma once

#include <array>
#include <cstdint>

#include "formats/program.h"

namespace skiff::fuzz {

// Each field is taken modulo the number of choices. A kind of zero does nothing.
struct Edit {
  uint8_t kind;
  uint8_t subject;  // An operator, or an input or weight.
  uint8_t part;     // An attribute, a slot or an axis.
  uint8_t element;
  uint8_t value;
};

void Apply(const Edit& edit, formats::Program& program);

// Numbers at which arithmetic tends to go wrong. The small ones come first.
int64_t AwkwardInteger(unsigned choice);
double AwkwardReal(unsigned choice);

}  // namespace skiff::fuzz

// Decides what it means when an operator's function has not read an attribute or an operand.
//
// Nothing is ignored by accident: all that Paddle and Paddle-Lite write is either read, or listed
// in unread.cc with the reason why the result does not depend on it.
#pragma once

#include <string_view>

#include "formats/program.h"

namespace skiff::import {

// Tells whether the model must be refused. `attribute` is null for an operand.
//
// What is listed as harmless at one value is refused at any other. What is not listed is refused if
// SKIFF_STRICT_IMPORT is set, as it is in the tests, or if the program is from a later release than
// the list and the value is not zero or empty. In an older program it can only be a note that some
// tool has left, which Paddle passes over too.
bool MustBeRead(const formats::Program& program, std::string_view type, std::string_view name,
                const formats::Attribute* attribute);

}  // namespace skiff::import

// The note that turns a program into a mixed-precision one. Skiff chooses each kernel's precision
// while it compiles, so the operators and weights stay as they are, and Paddle skips the note.
#pragma once

#include <string>
#include <string_view>

#include "formats/contents.h"
#include "formats/program.h"
#include "skiff/options.h"

namespace skiff::formats {

// A protobuf program has the note in this field, and a JSON program under this key.
inline constexpr int kPrecisionField = 20001;
inline constexpr std::string_view kPrecisionKey = "skiff_precision";

// Returns the program's bytes with a note that overrules any earlier one.
std::string WithPrecisionNote(std::string_view program, ProgramFormat format, Precision precision,
                              bool keep_io_types);

// Sets the program's precision. If the note says so, float32 inputs and outputs get the lower type.
void ApplyPrecisionNote(std::string_view note, Program& program);

}  // namespace skiff::formats

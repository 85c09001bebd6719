// Tells from a file's first bytes what it is, and explains the wrong files that users often pass.
#pragma once

#include <string_view>

#include "formats/source.h"

namespace skiff::formats {

enum class ProgramFormat { kProtobuf, kJson, kLite };

// These throw unless the file is of the expected kind. The error says what it is and what to do.
ProgramFormat ExpectProgram(const Source& source);
void ExpectWeights(const Source& source);

std::string_view WithoutByteOrderMark(std::string_view text);

}  // namespace skiff::formats

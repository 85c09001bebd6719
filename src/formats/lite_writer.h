// Writes Paddle-Lite's .nb files.
#pragma once

#include "base/draft_file.h"
#include "formats/description.h"

namespace skiff::formats {

// Writes the program and its weights, in version 2 of the format.
void WriteLiteFile(const Description& description, DraftFile& file);

}  // namespace skiff::formats

#pragma once

#include <string>

#include "base/draft_file.h"
#include "formats/description.h"

namespace skiff::formats {

std::string ProtobufProgramOf(const Description& description);
// As in a file of weights, combined or not.
void WriteRecord(const Tensor& tensor, DraftFile& file);
// With the weights, in version 2 of the format.
void WriteLiteFile(const Description& description, DraftFile& file);

}  // namespace skiff::formats

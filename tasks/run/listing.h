// Finds the pictures and PDFs in a folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "run/slots.h"

namespace skiff::tasks {

struct Listed {
  std::filesystem::path path;
  std::string error = {};  // Why a folder gave no files.
};

// Lists the folder and those within it in natural order, in which page2 comes before page10. It
// leaves out hidden names, and follows links but enters no folder twice. The list is never empty.
std::vector<Listed> ListDocuments(const std::filesystem::path& folder, const Call& call);

}  // namespace skiff::tasks

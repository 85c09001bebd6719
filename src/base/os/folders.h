// The folders that the system sets aside for certain kinds of file.
#pragma once

#include <filesystem>
#include <vector>

namespace skiff::os {

// The result is empty if the user has no such folder.
std::filesystem::path CacheFolder();

// Some of them may not exist.
std::vector<std::filesystem::path> FontFolders();

}  // namespace skiff::os

// Loads shared libraries, which then stay loaded. Failures throw std::runtime_error with the
// loader's reason.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace skiff::os {

// Turns "pdfium" into "libpdfium.so" or "pdfium.dll".
std::string LibraryFileName(std::string_view name);

// Returns the folder of the library or program that makes the call.
std::filesystem::path OwnFolder();

// A bare file name is looked for where the caller's own dependencies are.
void* OpenLibrary(const std::filesystem::path& file);

// Loads a copy, which shares no state with the file's other users in this process.
void* OpenCopyOfLibrary(const std::filesystem::path& file);

// Returns null if the library lacks the symbol.
void* FindSymbol(void* library, const char* name);

}  // namespace skiff::os

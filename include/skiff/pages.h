// Jobs over many files, whose pages are worked on at once and delivered in order. This is part of
// the task library, Skiff::tasks.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "skiff/export.h"
#include "skiff/image.h"

namespace skiff {

// The path of a file or of a folder, a file that is open or in memory, or a picture.
using Input = std::variant<std::filesystem::path, Document, Image>;

// Which page a result is for.
struct Page {
  std::string file;  // Empty unless the input is a path.
  int input = 0;     // The index of the input that it stems from.
  int number = 1;    // Within the file, from 1. It is 0 if the file could not be opened.
  int pages = 1;     // How many the file has.
  Image image;
  // Why the file or the page could not be read. The result is then empty, and the job goes on.
  std::string error;
  double progress = 0;  // The share of the job that is done with this page.
};

struct JobOptions {
  DocumentOptions documents = {};
  ShouldStop should_stop = {};
  // A file in a folder is left out if this says so. A file that is named as an input never is.
  std::function<bool(const std::filesystem::path&)> should_skip = {};
};

struct ListedFile {
  std::filesystem::path path;
  std::string error = {};  // If this is set, `path` is a folder that gave no files.
};

// Lists the pictures and PDFs that a job finds in the folder and in those within it. The order is
// natural, so page2 comes before page10. It leaves out hidden names, and follows links but enters
// no folder twice. The list is never empty.
SKIFF_API std::vector<ListedFile> ListDocuments(const std::filesystem::path& folder,
                                                const ShouldStop& should_stop = {});

}  // namespace skiff

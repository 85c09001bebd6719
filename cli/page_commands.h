// The parsed command lines of ocr and predict, which work through the pages of many files.
#pragma once

#include <string>
#include <vector>

#include "skiff/ocr.h"
#include "skiff/task.h"

namespace skiff::cli {

struct PageArguments {
  std::vector<std::string> inputs;  // Each is a file, a folder or "-".
  DocumentOptions documents;
  bool json = false;
  std::string draw_folder;
};

struct OcrArguments : PageArguments {
  OcrModels models;
  OcrOptions options;
};

struct PredictArguments : PageArguments {
  std::string model;
  TaskOptions options;
  std::string mask_folder;
};

// These return false if a file or a page failed. It has been reported, and the rest have been done.
bool ReadPages(const OcrArguments& arguments);
bool Predict(const PredictArguments& arguments);

}  // namespace skiff::cli

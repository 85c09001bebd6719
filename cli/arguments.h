// The parsed command line, and the commands run, bench and inspect that carry it out.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "skiff/image_inputs.h"
#include "skiff/skiff.h"

namespace skiff::cli {

struct Arguments {
  std::string model;
  std::string weights;
  Options options;
  SessionOptions session;

  std::vector<std::string> input_folders;
  std::vector<std::string> input_files;  // Each is "[NAME=]FILE" or "[NAME=]1,2".
  std::vector<std::string> shapes;       // Each is like "[NAME=]1x3x224x224".
  std::string image_size;                // "HEIGHTxWIDTH"
  ImageInputOptions image;

  std::vector<std::string> output_folders;
  int top_k = 5;

  std::string stream;
  double seconds = 1;
  bool profile = false;
  bool json = false;

  Model LoadModel() const {
    return weights.empty() ? Model::Load(model, options) : Model::Load(model, weights, options);
  }
};

// Returns false if a request failed. Its error has been reported, and the later requests have run.
bool Run(const Arguments& arguments);
void Bench(const Arguments& arguments);
void Inspect(const Arguments& arguments);

}  // namespace skiff::cli

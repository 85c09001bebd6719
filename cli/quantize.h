// The parsed command lines of quantize and compare, which work on a folder of samples.
#pragma once

#include <string>

#include "arguments.h"
#include "skiff/picture_samples.h"

namespace skiff::cli {

struct SampleArguments : Arguments {
  std::string second;  // It is quantize's TARGET, or compare's OTHER.
  std::string samples;
  PictureOptions pictures;
  double max_error = QuantizeOptions().max_error;
};

void RunQuantize(const SampleArguments& arguments);
void RunCompare(const SampleArguments& arguments);

}  // namespace skiff::cli

// Runs a program for any of its tensors.
#pragma once

#include <memory>
#include <vector>

#include "formats/program.h"
#include "skiff/quantize.h"

namespace skiff::quantize {

class Runner {
 public:
  // The variables take the place of the program's outputs.
  Runner(formats::Program program, const std::vector<int>& variables, const Options& options);
  ~Runner();

  // The sample must have passed CheckSamples (samples.h). The vector is overwritten by the next
  // call.
  const std::vector<Tensor>& Run(const Sample& sample);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace skiff::quantize

// Runs a program for any of its tensors, and measures how far two such runs are apart.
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

  // The sample must have passed CheckSamples. The vector is overwritten by the next call.
  const std::vector<Tensor>& Run(const Sample& sample);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Throws unless there are samples, and each has the types and ranks of the program's inputs.
void CheckSamples(const formats::Program& program, const std::vector<Sample>& samples);

// It looks only at float32 in host memory.
bool HoldsNan(const Sample& sample);

// Returns at most `wanted` of the numbers below `count`, evenly spaced, and at least one.
std::vector<size_t> EvenlySpaced(size_t count, double wanted);

// Sums up the norm of a difference, and that of what was expected.
class RelativeError {
 public:
  // The error is infinite after another shape, or another element that is not a finite float32.
  void Add(const Tensor& expected, const Tensor& actual);
  double value() const;

 private:
  double difference_ = 0;
  double size_ = 0;
};

// Tells the caller how far the work has come, and lets it stop the work.
class Reporter {
 public:
  Reporter(OnProgress on_progress, const Options& options)
      : on_progress_(std::move(on_progress)), should_stop_(options.should_stop) {}

  void operator()(std::string_view stage, size_t done, size_t total) const;

 private:
  OnProgress on_progress_;
  std::function<bool()> should_stop_;
};

}  // namespace skiff::quantize

#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "skiff/export.h"
#include "skiff/model.h"
#include "skiff/tensor.h"

namespace skiff {

struct StepProfile {
  StepInfo step;
  double seconds = 0;
  double flops = 0;  // Of the textbook algorithm.
  double bytes = 0;  // Inputs, weights and results, each counted once.
};

// One caller's working memory and threads for a model. It serves one call at a time: give each
// thread its own. All sessions of a model share its weights.
class SKIFF_API Session {
 public:
  explicit Session(Model model);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Model& model() const;

  // Inputs and results are in the model's order. The vector is overwritten by the next call, but a
  // Tensor copied out of it keeps its elements for as long as it lives.
  const std::vector<Tensor>& Run(const std::vector<Tensor>& inputs);
  // Runs once, and times each step.
  std::vector<StepProfile> Profile(const std::vector<Tensor>& inputs);

  // Gives back working memory, and returns how many bytes. Results stay valid.
  size_t ReleaseMemory();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace skiff

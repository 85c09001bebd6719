// Runs a model for many callers at once, as a server does. This is part of the task library,
// Skiff::tasks.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "skiff/export.h"
#include "skiff/model.h"
#include "skiff/pages.h"
#include "skiff/tensor.h"

namespace skiff {

// Calls that are waiting for the device, and that differ only in their first extent, are merged
// into one run. That happens only where it pays, and only if the model is proved to keep its rows
// apart (Session::keeps_rows_apart). So a call's result never depends on another call, beyond
// rounding.
//
// Copies share the model, and any number of threads may call one at once. The model's `threads` are
// for all of them together, and its `memory_limit` is for each run.
class SKIFF_API BatchedModel {
 public:
  explicit BatchedModel(const Model& model);

  const Model& model() const;

  // This is Session::Run, except that each call starts from the stored values of any buffers.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs,
                          const ShouldStop& should_stop = {}) const;

  // How many calls at once it takes to keep the device busy.
  int concurrency() const;
  // How many runs have succeeded. With merging, that is fewer than the calls.
  int64_t runs() const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace skiff

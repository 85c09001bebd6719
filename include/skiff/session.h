// Running a loaded model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "skiff/export.h"
#include "skiff/model.h"
#include "skiff/tensor.h"

namespace skiff {

struct StepProfile {
  StepInfo step;
  double seconds = 0;
  double flops = 0;  // As the textbook algorithm would count them.
  double bytes = 0;  // Inputs, weights and results, each counted once.
};

struct SessionOptions {
  // On a GPU: the cudaStream_t to run on, which must outlive the session. Null gives it its own.
  void* stream = nullptr;
  // On a GPU: leaves the results in its memory.
  bool outputs_on_gpu = false;

  // A run that passes one of these limits throws, and the session stays usable. Zero is no limit.
  // The memory limit is in bytes of host memory for a run's tensors. It counts the results, but not
  // the weights or the inputs.
  size_t memory_limit = 0;
  // The time limit is in seconds for each run.
  double time_limit = 0;
  // If set, the running thread calls this about ten times a second, and so never in a short run. If
  // it returns true, the run throws, and the session stays usable.
  std::function<bool()> should_stop = {};

  // Random operators draw the same numbers in every session that has the same seed and requests.
  // Without a seed, each session draws its own.
  std::optional<uint64_t> seed = {};

  // Uses fewer threads than Options::threads, if it is not zero. The results are the same.
  int threads = 0;
};

// One caller's working memory and threads for a model. It serves one call at a time: give each
// thread its own. All sessions of a model share its weights.
class SKIFF_API Session {
 public:
  explicit Session(Model model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const Model& model() const;

  // Inputs and results are in the model's order. The vector is overwritten by the next call, but a
  // Tensor copied out of it keeps its elements for as long as it lives.
  const std::vector<Tensor>& Run(const std::vector<Tensor>& inputs);
  // Runs once, and times each step.
  std::vector<StepProfile> Profile(const std::vector<Tensor>& inputs);

  // Whether it is proved that the last run kept the rows of the first axis apart. If all its inputs
  // had as many rows, then each result is what those rows would have given one by one, joined along
  // its first axis. Before any run, this is the answer for the shapes that the model declares.
  bool keeps_rows_apart() const;

  // The cudaStream_t of a session on a GPU, or null. A run has ended there when it returns.
  void* stream() const;
  // How long the GPU took over the kernels of the last run, without the copies in and out.
  double device_seconds() const;

  // Gives back working memory, and returns how many bytes. Results and buffers stay valid. A
  // session also does this by itself, once a large request is followed by small ones or by none.
  size_t ReleaseMemory();
  // Gives the model's buffers (see Model::has_buffers) their stored values again.
  void ResetBuffers();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace skiff

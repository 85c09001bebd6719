// Runs a compiled program for one caller. It picks the variant that fits each request, and passes
// the sequence offsets and the buffers that a graph takes and gives beside the caller's tensors.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "api/compiled_program.h"

namespace skiff {

class ProgramRunner {
 public:
  // The program must outlive the runner.
  ProgramRunner(const CompiledProgram& program, SessionOptions options);

  // The inputs have the signature's types and ranks. `buffers` starts as the signature's, and is
  // updated only by a run that succeeds.
  const std::vector<Tensor>& Run(const std::vector<Tensor>& inputs, std::vector<Tensor>& buffers,
                                 std::vector<StepProfile>* profile = nullptr);
  size_t ReleaseMemory();
  bool keeps_rows_apart() const { return current_->keeps_rows_apart; }
  // All variants share one stream.
  void* stream() const { return current_runner_->stream(); }
  double device_seconds() const { return current_runner_->device_seconds(); }

 private:
  GraphRunner& RunnerOf(const std::shared_ptr<const Variant>& variant);
  const std::vector<Tensor>& RunFittingVariant(const std::vector<Tensor>& inputs,
                                               std::vector<StepProfile>* profile);
  std::shared_ptr<const Variant> Probe(const std::vector<Tensor>& inputs);

  const CompiledProgram& program_;
  SessionOptions options_;
  std::shared_ptr<runtime::Workspaces> workspaces_ = std::make_shared<runtime::Workspaces>();
  std::map<std::shared_ptr<const Variant>, GraphRunner> runners_;
  // The variant of the last request is tried first.
  std::shared_ptr<const Variant> current_;
  GraphRunner* current_runner_;
  std::vector<Tensor> results_;
};

}  // namespace skiff

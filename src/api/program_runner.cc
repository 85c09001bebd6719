#include "api/program_runner.h"

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "api/sequences.h"
#include "base/check.h"
#include "base/limits.h"
#include "runtime/random.h"

namespace skiff {

ProgramRunner::ProgramRunner(const CompiledProgram& program, SessionOptions options)
    : program_(program),
      options_(std::move(options)),
      current_(program.first()),
      current_runner_(&RunnerOf(current_)) {}

GraphRunner& ProgramRunner::RunnerOf(const std::shared_ptr<const Variant>& variant) {
  return runners_.try_emplace(variant, variant->graph, options_, workspaces_).first->second;
}

const std::vector<Tensor>& ProgramRunner::Run(const std::vector<Tensor>& inputs,
                                              std::vector<Tensor>& buffers,
                                              std::vector<StepProfile>* profile) {
  const import::Signature& signature = program_.signature();
  if (!program_.has_variants() && signature.sequence_inputs.empty() &&
      current_->sequence_outputs.empty() && buffers.empty()) {
    return current_runner_->Run(inputs, profile);
  }
  std::vector<Tensor> extended = WithOffsetsAppended(signature, inputs);
  extended.insert(extended.end(), buffers.begin(), buffers.end());
  // Letting go of the last results frees their memory for reuse.
  if (&inputs != &results_) results_.clear();
  std::vector<Tensor> results = RunFittingVariant(extended, profile);
  // The caller may write to a result, which must not reach a buffer with the same value.
  std::vector<Tensor> next_buffers;
  for (const Tensor& next : std::span(results).last(buffers.size()))
    next_buffers.push_back(next.Clone());
  results.resize(results.size() - buffers.size());
  AttachOffsets(current_->sequence_outputs, results);
  // Nothing can fail from here on, so either all buffers change or none does.
  buffers = std::move(next_buffers);
  return results_ = std::move(results);
}

const std::vector<Tensor>& ProgramRunner::RunFittingVariant(const std::vector<Tensor>& inputs,
                                                            std::vector<StepProfile>* profile) {
  // An answer may depend on random numbers, so each attempt and each probe must draw the same ones.
  runtime::MarkRandomNumbers(*workspaces_);
  // A wrong assumption can trip any requirement that follows from it, so only the probes can tell
  // whether a failure is the variant's fault or the request's.
  std::optional<std::string> failure;
  if (!current_->is_probe) {
    try {
      return current_runner_->Run(inputs, profile);
    } catch (const Error& error) {
      if (!program_.has_variants()) throw;
      CheckDeadline();
      failure = error.what();
    }
  }
  std::shared_ptr<const Variant> fitting;
  try {
    fitting = Probe(inputs);
  } catch (const Error& error) {
    if (!failure || *failure == error.what()) throw;
    Fail("{}; otherwise {}", *failure, error.what());
  }
  if (failure && fitting->answers == current_->answers) throw Error(*failure);

  current_runner_ = &RunnerOf(fitting);
  current_ = std::move(fitting);
  if (profile != nullptr) profile->clear();
  runtime::RewindRandomNumbers(*workspaces_);
  return current_runner_->Run(inputs, profile);
}

std::shared_ptr<const Variant> ProgramRunner::Probe(const std::vector<Tensor>& inputs) {
  std::erase_if(runners_, [&](const auto& entry) {
    return entry.first->is_evicted && entry.first != current_;
  });
  import::Answers answers;
  std::shared_ptr<const Variant> variant = program_.Find(answers);
  while (variant->is_probe) {
    runtime::RewindRandomNumbers(*workspaces_);
    const Tensor answer = RunnerOf(variant).Run(inputs)[0].ToHost();
    answers.emplace_back(answer.data<double>(), answer.data<double>() + answer.size());
    variant = program_.Find(answers);
  }
  return variant;
}

size_t ProgramRunner::ReleaseMemory() {
  size_t bytes = 0;
  for (auto& entry : runners_) bytes += entry.second.ReleaseMemory();
  return bytes;
}

}  // namespace skiff

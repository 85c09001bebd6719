#include "api/thrifty_runner.h"

#include <algorithm>
#include <chrono>

namespace skiff {
namespace {

constexpr std::chrono::seconds kIdleTime(2);

}  // namespace

ThriftyRunner::ThriftyRunner(const CompiledProgram& program, const SessionOptions& options)
    : runner_(program, options),
      is_on_host_(UsesOnlyHost(program.options())),
      idle_timer_(kIdleTime, [this] {
        if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) Release();
      }) {}

const std::vector<Tensor>& ThriftyRunner::Run(const std::vector<Tensor>& inputs,
                                              std::vector<Tensor>& buffers,
                                              std::vector<StepProfile>* profile,
                                              const Limits& limits) {
  const std::lock_guard lock(mutex_);
  // A device's memory is not counted, but it grows with the inputs.
  size_t input_bytes = 0;
  for (const Tensor& input : inputs) input_bytes += is_on_host_ ? 0 : input.bytes();
  const std::vector<Tensor>* results = nullptr;
  try {
    results = &runner_.Run(inputs, buffers, profile);
  } catch (...) {
    Tidy(std::max(limits.largest_block(), input_bytes));
    throw;
  }
  Tidy(std::max(limits.largest_block(), input_bytes));
  return *results;
}

void ThriftyRunner::Tidy(size_t needed) {
  if (policy_.Record(needed)) Release();
  // Freeing a device's memory from another thread could disturb the caller's work there.
  if (is_on_host_ && policy_.HoldsMuch()) idle_timer_.Restart();
}

size_t ThriftyRunner::ReleaseMemory() {
  const std::lock_guard lock(mutex_);
  return Release();
}

size_t ThriftyRunner::Release() {
  policy_.Reset();
  return runner_.ReleaseMemory();
}

}  // namespace skiff

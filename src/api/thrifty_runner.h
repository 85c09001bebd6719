// A program's runner that gives back its memory by itself, once requests no longer need it.
#pragma once

#include <mutex>
#include <vector>

#include "api/memory_policy.h"
#include "api/program_runner.h"
#include "base/idle_timer.h"
#include "base/limits.h"

namespace skiff {

class ThriftyRunner {
 public:
  ThriftyRunner(const CompiledProgram& program, const SessionOptions& options);

  // This is ProgramRunner::Run. The limits must be in force.
  const std::vector<Tensor>& Run(const std::vector<Tensor>& inputs, std::vector<Tensor>& buffers,
                                 std::vector<StepProfile>* profile, const Limits& limits);
  size_t ReleaseMemory();
  bool keeps_rows_apart() const { return runner_.keeps_rows_apart(); }
  void* stream() const { return runner_.stream(); }
  double device_seconds() const { return runner_.device_seconds(); }

 private:
  // These need the mutex.
  void Tidy(size_t needed);
  size_t Release();

  ProgramRunner runner_;
  bool is_on_host_;
  MemoryPolicy policy_;
  std::mutex mutex_;  // It keeps the timer's thread and the caller apart.
  IdleTimer idle_timer_;
};

}  // namespace skiff

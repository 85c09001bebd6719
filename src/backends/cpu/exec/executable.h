// Running a partition on the CPU. A new shape binds each step's task, chooses the bands and lays
// out the arena; a repeated shape only runs.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/exec/kernel.h"
#include "runtime/backend.h"
#include "runtime/layout.h"

namespace skiff::cpu {

struct Step {
  std::unique_ptr<Kernel> kernel;
  std::vector<runtime::View> inputs;
  std::vector<runtime::View> outputs;
  int arity = 0;
  ir::Shape shape_before_epilogue;  // Empty unless the epilogue might broadcast the result.
  runtime::StepRecord record;
};

struct Program {
  int threads = 1;
  std::vector<runtime::Storage> storages;
  std::vector<Tensor> constants;  // For each storage that is one, and is read at run time.
  std::vector<Step> steps;
};

std::unique_ptr<runtime::Executable> MakeExecutable(Program program);

}  // namespace skiff::cpu

// Runs a compiled partition on the CPU. For a new input shape it binds each step's task, plans the
// chains and lays out the arena. A repeated shape reuses all of that.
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
  // This has an entry for each storage, which is defined if it is a constant that is read at run
  // time.
  std::vector<Tensor> constants;
  std::vector<Step> steps;
};

std::unique_ptr<runtime::Executable> MakeExecutable(Program program);

}  // namespace skiff::cpu

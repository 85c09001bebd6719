#include "quantize/runner.h"

#include <utility>

#include "api/load_limits.h"
#include "api/program_runner.h"

namespace skiff::quantize {

struct Runner::Impl {
  Impl(formats::Program source, const Options& options, size_t bytes)
      : program(std::move(source), options, bytes),
        runner(program, {.seed = 0}),
        limits(options.memory_limit, 0, options.should_stop) {}

  CompiledProgram program;
  ProgramRunner runner;
  Limits limits;
};

Runner::Runner(formats::Program program, const std::vector<int>& variables,
               const Options& options) {
  program.outputs.clear();
  for (const int variable : variables)
    program.outputs.push_back({program.variables[variable].name, variable});
  size_t bytes = 0;
  for (const formats::Variable& variable : program.variables) {
    if (variable.weight) bytes += Volume(variable.weight->shape) * sizeof(float);
  }
  Options resolved = ResolveOptions(options);
  resolved.best_class = false;
  Limits limits = LoadLimits(resolved, bytes);
  const Limits::Scope scope(limits);
  impl_ = std::make_unique<Impl>(std::move(program), resolved, bytes);
}

Runner::~Runner() = default;

const std::vector<Tensor>& Runner::Run(const Sample& sample) {
  const Limits::Scope scope(impl_->limits);
  std::vector<Tensor> buffers = impl_->program.signature().buffers;
  return impl_->runner.Run(sample, buffers);
}

}  // namespace skiff::quantize

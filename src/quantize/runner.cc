#include "quantize/runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "api/load_limits.h"
#include "api/program_runner.h"
#include "base/check.h"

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

void CheckSamples(const formats::Program& program, const std::vector<Sample>& samples) {
  Check(!samples.empty(), "there are no samples");
  for (size_t i = 0; i < samples.size(); ++i) {
    Check(samples[i].size() == program.inputs.size(),
          "sample {} has {} inputs, but the model takes {}", i, samples[i].size(),
          program.inputs.size());
    for (size_t k = 0; k < program.inputs.size(); ++k) {
      const Tensor& input = samples[i][k];
      const std::string& name = program.inputs[k].name;
      const formats::Variable& declared = program.variables[program.inputs[k].variable];
      Check(input.defined(), "sample {} lacks the input '{}'", i, name);
      if (!declared.dtype || !declared.shape) continue;  // Loading refuses these.
      Check(input.dtype() == *declared.dtype && input.shape().size() == declared.shape->size(),
            "the input '{}' of sample {} is {} {}, but the model takes {} {}", name, i,
            NameOf(input.dtype()), ToString(input.shape()), NameOf(*declared.dtype),
            ToString(*declared.shape));
    }
  }
}

bool HoldsNan(const Sample& sample) {
  return std::ranges::any_of(sample, [](const Tensor& input) {
    return input.dtype() == DType::kFloat32 && !input.on_gpu() &&
           std::ranges::any_of(std::span(input.data<float>(), input.size()),
                               [](float x) { return std::isnan(x); });
  });
}

std::vector<size_t> EvenlySpaced(size_t count, double wanted) {
  std::vector<size_t> chosen(
      static_cast<size_t>(std::clamp(wanted, 1.0, static_cast<double>(count))));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = (2 * i + 1) * count / (2 * chosen.size());
  return chosen;
}

void RelativeError::Add(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape() || expected.dtype() != actual.dtype()) {
    difference_ = INFINITY;
    return;
  }
  if (expected.dtype() != DType::kFloat32) {
    if (expected.size() > 0 && std::memcmp(expected.raw(), actual.raw(), expected.bytes()) != 0)
      difference_ = INFINITY;
    return;
  }
  const auto* other = actual.data<float>();
  for (const float x : std::span(expected.data<float>(), expected.size())) {
    const double y = *other++;
    if (std::isfinite(x) && std::isfinite(y)) {
      difference_ += (x - y) * (x - y);
      size_ += double{x} * x;
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      difference_ = INFINITY;
    }
  }
}

double RelativeError::value() const {
  return difference_ == 0 ? 0 : std::sqrt(difference_ / size_);
}

void Reporter::operator()(std::string_view stage, size_t done, size_t total) const {
  Check(!should_stop_ || !should_stop_(), "the work was stopped");
  if (on_progress_) on_progress_(stage, static_cast<double>(done) / static_cast<double>(total));
}

}  // namespace skiff::quantize

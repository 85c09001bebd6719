#include "quantize/samples.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

#include "base/check.h"

namespace skiff::quantize {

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

bool IsBlank(const Sample& sample) {
  const auto is_uniform = [](const Tensor& input) {
    const std::string_view bytes(static_cast<const char*>(input.raw()), input.bytes());
    return !input.on_gpu() &&
           (bytes.empty() || bytes.starts_with(bytes.substr(SizeOf(input.dtype()))));
  };
  return std::ranges::all_of(sample, is_uniform) &&
         std::ranges::any_of(sample, [](const Tensor& input) { return input.size() != 1; });
}

}  // namespace skiff::quantize

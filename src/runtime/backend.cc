#include "runtime/backend.h"

namespace skiff::runtime {

StepRecord::StepRecord(const ir::Node& node, std::string_view device, std::string_view kernel)
    : shape_(node.outputs.empty() ? ir::Shape() : node.output()->shape), flops_(CountFlops(node)) {
  info_ = {std::string(device), node.Describe(kernel), node.origin, ir::ToString(shape_)};
  const auto count = [&](const ir::Value& value) {
    bytes_ = bytes_ + ir::Volume(value.shape) * static_cast<int64_t>(SizeOf(value.dtype));
  };
  for (const ir::Value* input : node.inputs) count(*input);
  for (const auto& output : node.outputs) count(*output);
}

StepProfile StepRecord::Profile(const ir::Bindings& bind, double seconds) const {
  StepProfile profile{info_, seconds, static_cast<double>(bind(flops_)),
                      static_cast<double>(bind(bytes_))};
  profile.step.shape = ToString(bind(shape_));
  return profile;
}

}  // namespace skiff::runtime

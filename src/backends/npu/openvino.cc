// The vendor for Intel's NPUs, which compiles and runs through OpenVINO's C++ runtime.
#include <algorithm>
#include <cstdlib>
#include <openvino/runtime/core.hpp>
#include <utility>

#include "backends/npu/openvino_graph.h"
#include "backends/npu/vendor.h"
#include "base/check.h"

namespace skiff::npu {
namespace {

template <typename Work>
auto Guarded(Work work) try {
  return work();
} catch (const ov::Exception& error) {
  Fail("OpenVINO failed: {}", error.what());
}

// The core is never destroyed, since its plug-ins may be unloaded before static objects are.
ov::Core& TheCore() {
  static ov::Core& core = *new ov::Core;
  return core;
}

class OpenVinoInvocation final : public Invocation {
 public:
  explicit OpenVinoInvocation(ov::InferRequest request) : request_(std::move(request)) {}

  // Data is copied through the request's own tensors, which lie in memory that the device can
  // reach.
  void Run(std::span<const Tensor* const> inputs, std::span<Tensor* const> outputs) override {
    Guarded([&] {
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i]->CopyTo(request_.get_input_tensor(i).data());
      request_.infer();
      for (size_t i = 0; i < outputs.size(); ++i) {
        const ov::Tensor result = request_.get_output_tensor(i);
        Check(result.get_byte_size() == outputs[i]->bytes(),
              "OpenVINO gave a result of another size");
        std::copy_n(result.data<float>(), outputs[i]->size(), outputs[i]->data<float>());
      }
    });
  }

 private:
  ov::InferRequest request_;
};

class OpenVinoCompiled final : public Compiled {
 public:
  explicit OpenVinoCompiled(ov::CompiledModel model) : model_(std::move(model)) {}

  std::unique_ptr<Invocation> Start() override {
    return Guarded(
        [&] { return std::make_unique<OpenVinoInvocation>(model_.create_infer_request()); });
  }

 private:
  ov::CompiledModel model_;
};

class OpenVino final : public Vendor {
 public:
  explicit OpenVino(std::string device) : device_(std::move(device)) {}

  bool Takes(const ir::Node& node) const override { return HasOpenVinoForm(node); }

  std::unique_ptr<Compiled> Compile(const Subgraph& subgraph, const ir::Bindings& bind) override {
    return Guarded([&] {
      // Without this hint a device may choose bfloat16, which is coarser than Skiff's half.
      return std::make_unique<OpenVinoCompiled>(
          TheCore().compile_model(ToOpenVino(subgraph, bind), device_,
                                  ov::hint::execution_mode(ov::hint::ExecutionMode::ACCURACY)));
    });
  }

 private:
  std::string device_;
};

bool IsPresent(const std::string& device) try {
  return !TheCore().get_property(device, ov::available_devices).empty();
} catch (const ov::Exception&) {
  return false;
}

}  // namespace

std::unique_ptr<Vendor> OpenVendor() {
  // No other device stands in for the NPU unless it is named.
  const char* named = std::getenv("SKIFF_OPENVINO_DEVICE");
  const std::string device = named != nullptr && *named != 0 ? named : "NPU";
  Check(IsPresent(device), "there is no NPU: OpenVINO finds no device '{}'", device);
  return std::make_unique<OpenVino>(device);
}

}  // namespace skiff::npu

#include "runtime/custom.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/check.h"
#include "base/limits.h"
#include "base/os/library.h"
#include "base/os/path.h"
#include "base/stopwatch.h"
#include "runtime/gpu_module.h"
#include "skiff/custom_op.h"

namespace skiff {

Tensor CustomCall::Allocate(DType dtype, const Ints& shape) {
  Tensor tensor;
  if (!earlier_results.empty()) {
    tensor = std::move(earlier_results.front());
    earlier_results.erase(earlier_results.begin());
  }
  gpu >= 0 ? tensor.ResetOnGpu(dtype, shape, gpu) : tensor.Reset(dtype, shape);
  return tensor;
}

void WaitForStream(void* stream) { runtime::LoadGpuModule().Wait(stream); }

CustomOps LoadCustomOps(const std::filesystem::path& library) {
  void* handle = nullptr;
  try {
    // The path is made absolute, so that a bare name means that file and starts no search.
    handle = os::OpenLibrary(std::filesystem::absolute(library));
  } catch (const std::runtime_error& error) {
    Fail("cannot load custom operators: {}", error.what());
  }
  const auto entry =
      reinterpret_cast<decltype(&SkiffCustomOps)>(os::FindSymbol(handle, "SkiffCustomOps"));
  Check(entry != nullptr, "{} does not define SkiffCustomOps: build it with Skiff's headers",
        os::ToText(library));
  CustomOps ops;
  entry(ops);
  return ops;
}

namespace runtime {
namespace {

bool Overlap(const Tensor& a, const Tensor& b) {
  const auto starts_in = [](const Tensor& inner, const Tensor& outer) {
    const auto* first = static_cast<const std::byte*>(outer.raw());
    const std::less<const void*> before;
    return !before(inner.raw(), first) && before(inner.raw(), first + outer.bytes());
  };
  return starts_in(a, b) || starts_in(b, a);
}

class CustomStage final : public Executable {
 public:
  explicit CustomStage(const ir::Node& node)
      : custom_(*node.As<ir::Custom>()), record_(node, custom_.call->gpu >= 0 ? "cuda" : "cpu") {
    for (const ir::Value* input : node.inputs) is_constant_.push_back(input->is_constant);
  }

  std::unique_ptr<Execution> Start(Workspaces& workspaces) const override {
    const int gpu = custom_.call->gpu;
    return std::make_unique<Calling>(
        *this, gpu >= 0 ? &LoadGpuModule().Attach(workspaces, gpu, nullptr) : nullptr);
  }
  std::vector<StepInfo> Steps() const override { return {record_.info()}; }
  bool ReadsGpuMemory() const override { return custom_.call->gpu >= 0; }

 private:
  class Calling final : public Execution {
   public:
    Calling(const CustomStage& stage, GpuWorkspace* gpu)
        : stage_(stage),
          custom_(stage.custom_),
          gpu_(gpu),
          call_(*custom_.call),
          uploaded_(stage.is_constant_.size()) {
      if (gpu != nullptr) call_.stream = gpu->stream();
    }

    void Run(const Request& request) override {
      CheckDeadline();
      const Stopwatch stopwatch;
      try {
        Call(request);
        TakeResults(request);
      } catch (const std::exception& error) {
        LetGo();
        Fail("{}: {}", custom_.op->name, error.what());
      }
      LetGo();
      if (request.profile != nullptr)
        request.profile->push_back(stage_.record_.Profile(request.bindings, stopwatch.Seconds()));
    }

   private:
    Tensor OnDevice(const Tensor& input, size_t index) {
      if (gpu_ == nullptr) return input;
      if (!stage_.is_constant_[index]) return input.ToGpu(call_.gpu);
      if (!uploaded_[index].defined()) uploaded_[index] = input.ToGpu(call_.gpu);
      return uploaded_[index];
    }

    void Call(const Request& request) {
      const CustomOp& op = *custom_.op;
      LetGo();
      for (size_t i = 0; i < request.inputs.size(); ++i)
        call_.inputs.push_back(OnDevice(*request.inputs[i], i));
      for (Tensor* output : request.outputs)
        call_.earlier_results.push_back(std::exchange(*output, {}));
      call_.outputs.resize(request.outputs.size());
      if (op.shapes) {
        const std::vector<Ints> shapes = op.shapes(call_);
        Check(shapes.size() == call_.outputs.size(),
              "its shape rule gives {} shapes, but the program takes {} results", shapes.size(),
              call_.outputs.size());
        for (size_t i = 0; i < shapes.size(); ++i)
          call_.outputs[i] = call_.Allocate(custom_.dtypes[i], shapes[i]);
      }
      gpu_ == nullptr ? op.cpu(call_) : gpu_->RunOnStream([&] { op.cuda(call_); });
    }

    void TakeResults(const Request& request) {
      Check(call_.outputs.size() == request.outputs.size(),
            "it gives {} results, but the program takes {}", call_.outputs.size(),
            request.outputs.size());
      int symbol = custom_.first_symbol;
      for (size_t i = 0; i < call_.outputs.size(); ++i) {
        Tensor result = Checked(call_.outputs[i], i);
        if (request.residences[i] == Residence::kHost) result = result.ToHost();
        // An input's memory is the caller's or another stage's, and will be used again.
        if (std::ranges::any_of(call_.inputs, [&](const Tensor& x) { return Overlap(x, result); }))
          result = result.Clone();
        for (const int64_t extent : result.shape()) request.bindings.Set(symbol++, extent);
        *request.outputs[i] = std::move(result);
      }
    }

    Tensor Checked(const Tensor& result, size_t index) const {
      const size_t rank = custom_.shapes[index].size();
      Check(result.defined(), "it did not set result {}", index);
      Check(result.dtype() == custom_.dtypes[index], "result {} is {}, but the model declares {}",
            index, NameOf(result.dtype()), NameOf(custom_.dtypes[index]));
      if (result.shape().size() == rank) return result;
      // Paddle's releases disagree on whether a scalar has one axis or none.
      if (result.size() == 1 && result.shape().size() + rank == 1)
        return result.Reshaped(Ints(rank, 1));
      Fail("result {} has the shape {}, but the model declares {} axes", index,
           ToString(result.shape()), rank);
    }

    // Holding on to a tensor would keep its maker from reusing the memory.
    void LetGo() {
      call_.inputs.clear();
      call_.outputs.clear();
      call_.earlier_results.clear();
    }

    const CustomStage& stage_;
    const ir::Custom& custom_;
    GpuWorkspace* gpu_;
    CustomCall call_;
    std::vector<Tensor> uploaded_;  // These are the constant inputs, on the GPU.
  };

  ir::Custom custom_;
  StepRecord record_;
  std::vector<bool> is_constant_;
};

}  // namespace

std::unique_ptr<Executable> CompileCustom(const ir::Node& node) {
  return std::make_unique<CustomStage>(node);
}

}  // namespace runtime
}  // namespace skiff

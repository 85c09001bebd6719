// Binds paddle.inference's predictor and tensors to the C++ adapter. skiff/inference.py wraps them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <climits>
#include <optional>
#include <utility>

#include "arrays.h"
#include "base/os/path.h"
#include "bindings.h"
#include "inference/types.h"
#include "interpreter.h"
#include "paddle_inference_api.h"
#include "skiff/model.h"

namespace skiff::python {
namespace {

using namespace nb::literals;
using paddle_infer::Config;
using paddle_infer::DataType;
using paddle_infer::PlaceType;
using paddle_infer::PrecisionType;
using paddle_infer::Predictor;
using paddle_infer::detail::FromNative;
using Path = std::filesystem::path;

std::vector<int> IntShape(const InputArray& array) {
  const std::vector<int64_t> shape = array.shape();
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent > INT_MAX; })) {
    throw Error("an array is too large for the int of Paddle's API");
  }
  return {shape.begin(), shape.end()};
}

struct Handle {
  // Paddle takes a shape with unknown extents, since filling the input gives it the array's.
  void Reshape(const std::vector<int>& shape) {
    const bool is_open = std::ranges::any_of(shape, [](int extent) { return extent < 0; });
    if (is_open) Drop(tensor->type());
    tensor->Reshape(is_open ? std::vector{1} : shape);
    open_shape = is_open ? std::optional(shape) : std::nullopt;
  }

  std::vector<int> Shape() const { return open_shape ? *open_shape : tensor->shape(); }

  void CopyFromCpu(nb::handle object) { Fill(InputArray(object, tensor->name())); }

  void Fill(const InputArray& array) {
    const auto lock = tensor->Lock();
    const DataType type = FromNative(array.dtype());
    if (shared) Drop(type);
    Reshape(IntShape(array));
    if (array.is_dense() && array.gpu() < 0) return tensor->CopyFromCpu(type, array.data());
    array.CopyTo(tensor->mutable_data(type, PlaceType::kCPU));
  }

  void ShareExternalData(nb::handle object) {
    if (is_output && !IsWritable(object))
      throw Error("the output '" + tensor->name() + "' can share only a writable array");
    InputArray array(object, tensor->name());
    if (!array.is_dense())
      throw Error("only a C-contiguous array can be shared: use copy_from_cpu");
    if (array.gpu() >= 0 && array.gpu() != gpu)
      throw Error("the array is on another GPU than the predictor");
    tensor->ShareExternalData(FromNative(array.dtype()), array.data(), IntShape(array),
                              array.gpu() < 0 ? PlaceType::kCPU : PlaceType::kGPU,
                              paddle_infer::DataLayout::kNCHW);
    shared = std::move(array);
    open_shape.reset();
  }

  // Lets go of the elements. If they are shared, mutable_data would write into the caller's array.
  void Drop(DataType type) {
    tensor->Reshape({0});
    tensor->CopyFromCpu(type, nullptr);
    shared.reset();
  }

  nb::object CopyToCpu() { return ToNumpy(Read()); }

  Tensor Read() {
    const auto lock = tensor->Lock();
    const DataType type = tensor->type();
    std::vector<int64_t> shape;
    // An unknown extent means that there is no result yet, which CopyToCpu will say.
    for (const int extent : tensor->shape()) shape.push_back(std::max(extent, 0));
    copy.Reset(paddle_infer::detail::ToNative(type), shape);
    tensor->CopyToCpu(type, copy.raw());
    constexpr size_t kLargestKept = size_t{32} << 20;
    return copy.bytes() > kLargestKept ? std::exchange(copy, {}) : copy;
  }

  std::unique_ptr<paddle_infer::Tensor> tensor;
  int gpu = -1;  // This is the predictor's GPU, or -1 for the CPU.
  bool is_output = false;
  // Runs read or write this array, so skiff.inference keeps each handle as long as its predictor.
  std::optional<InputArray> shared;
  // This is the last result. Once Python has dropped its array, the next result reuses the memory.
  Tensor copy;
  std::optional<std::vector<int>> open_shape;
};

int GpuOf(const Predictor& predictor) {
  const Options& options = predictor.native_model().options();
  return options.device == Device::kCuda ? options.gpu : -1;
}

bool Run(Predictor& predictor) {
  WithoutGil([&] { predictor.Run(); });
  return true;
}

// Fills the inputs, runs and reads the outputs as one step, which no other thread can enter.
nb::list RunOn(Predictor& predictor, const std::vector<Handle*>& inputs, const nb::tuple& objects,
               const std::vector<Handle*>& outputs) {
  std::vector<InputArray> arrays;
  arrays.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    arrays.emplace_back(objects[i], inputs[i]->tensor->name());
  const auto lock = outputs.at(0)->tensor->Lock();
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i]->Fill(arrays[i]);
  Run(predictor);
  nb::list results;
  for (Handle* output : outputs) results.append(output->CopyToCpu());
  return results;
}

std::unique_ptr<Predictor> Create(const Config& config) {
  std::unique_ptr<Predictor> predictor;
  WithoutGil([&] {
    predictor = std::make_unique<Predictor>(
        config, [](Options& options) { options.should_stop = IsInterrupted; });
  });
  return predictor;
}

void ConvertToMixed(const Path& model, const Path& weights, const Path& target_program,
                    const Path& target_weights, PrecisionType type, bool keep_io_types,
                    const std::vector<std::string>& black_list) {
  WithoutGil([&] {
    paddle_infer::ConvertToMixedPrecision(os::ToText(model), os::ToText(weights),
                                          os::ToText(target_program), os::ToText(target_weights),
                                          type, PlaceType::kUNK, keep_io_types,
                                          {black_list.begin(), black_list.end()});
  });
}

}  // namespace

void BindInferenceApi(nb::module_& module) {
  BindInferenceConfig(module);
  module.def("convert_to_mixed_precision", &ConvertToMixed);
  module.def("get_version", &paddle_infer::GetVersion);
  module.def("get_num_bytes_of_data_type", &paddle_infer::GetNumBytesOfDataType);

  nb::class_<Handle>(module, "Tensor")
      .def("reshape", &Handle::Reshape)
      .def("copy_from_cpu", &Handle::CopyFromCpu, "data"_a.none())
      .def("share_external_data", &Handle::ShareExternalData, "data"_a)
      .def("share_external_data_by_ptr_name",
           [](const Handle&, const nb::args&, const nb::kwargs&) {
             throw Error("Skiff cannot open another process's GPU memory: use share_external_data");
           })
      .def("copy_to_cpu", &Handle::CopyToCpu)
      .def("shape", &Handle::Shape)
      .def("type", [](const Handle& h) { return h.tensor->type(); })
      .def("set_lod",
           [](Handle& h, const std::vector<std::vector<size_t>>& lod) { h.tensor->SetLoD(lod); })
      .def("lod", [](const Handle& h) { return h.tensor->lod(); });

  nb::class_<Predictor>(module, "Predictor")
      .def_static("create", &Create)
      .def("input_names", &Predictor::GetInputNames)
      .def("output_names", &Predictor::GetOutputNames)
      .def("input_handle",
           [](Predictor& p, const std::string& name) {
             return Handle{p.GetInputHandle(name), GpuOf(p)};
           })
      .def("output_handle",
           [](Predictor& p, const std::string& name) {
             return Handle{p.GetOutputHandle(name), GpuOf(p), true};
           })
      .def("run", &Run)
      .def("run_on", &RunOn)
      .def("reset_buffers", &Predictor::ResetBuffers)
      .def("clone", [](const Predictor& p,
                       uintptr_t stream) { return p.Clone(std::bit_cast<void*>(stream)); })
      .def("try_shrink_memory", &Predictor::TryShrinkMemory)
      .def("clear_intermediate_tensor", &Predictor::ClearIntermediateTensor);
}

}  // namespace skiff::python

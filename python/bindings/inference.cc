// Binds the parts of paddle.inference that reach the C++ adapter. skiff/inference.py has the rest.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <climits>
#include <optional>
#include <utility>

#include "arrays.h"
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

void* ToStream(uintptr_t address) { return std::bit_cast<void*>(address); }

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
    // Runs would go on writing to the array after this handle has let go of it.
    if (is_output) throw Error("'" + tensor->name() + "' is an output, which can only be read");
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
  std::optional<InputArray> shared;
  // This is the last result. Once Python has dropped its array, the next result reuses the memory.
  Tensor copy;
  std::optional<std::vector<int>> open_shape;
};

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
                    const Path& target_weights, PrecisionType type, bool keep_io_types) {
  WithoutGil([&] {
    paddle_infer::ConvertToMixedPrecision(model, weights, target_program, target_weights, type,
                                          PlaceType::kUNK, keep_io_types);
  });
}

void BindEnums(nb::module_& module) {
  nb::enum_<DataType>(module, "DataType")
      .value("FLOAT32", DataType::FLOAT32)
      .value("INT64", DataType::INT64)
      .value("INT32", DataType::INT32)
      .value("UINT8", DataType::UINT8)
      .value("INT8", DataType::INT8)
      .value("FLOAT16", DataType::FLOAT16)
      .value("BOOL", DataType::BOOL)
      .value("FLOAT64", DataType::FLOAT64)
      .value("BFLOAT16", DataType::BFLOAT16);
  nb::enum_<PrecisionType>(module, "PrecisionType")
      .value("Float32", PrecisionType::kFloat32)
      .value("Int8", PrecisionType::kInt8)
      .value("Half", PrecisionType::kHalf)
      .value("Bfloat16", PrecisionType::kBf16);
}

void BindConfig(nb::module_& module) {
  using Passes = paddle::PaddlePassBuilder;
  nb::class_<Passes>(module, "PassBuilder")
      .def("all_passes", &Passes::AllPasses)
      .def("set_passes", &Passes::SetPasses)
      .def("append_pass", &Passes::AppendPass)
      .def("insert_pass", &Passes::InsertPass)
      .def("delete_pass", nb::overload_cast<const std::string&>(&Passes::DeletePass))
      .def("analysis_passes", [](const Passes&) { return std::vector<std::string>(); })
      .def("append_analysis_pass", [](const Passes&, const std::string&) {})
      .def("turn_on_debug", &Passes::TurnOnDebug)
      .def("debug_string", &Passes::DebugString);

  nb::class_<Config>(module, "Config")
      .def(nb::init<>())
      .def(nb::init<const Config&>())
      .def(nb::init<Path>())
      .def(nb::init<Path, Path>())
      .def("set_model", [](Config& c, const Path& folder) { c.SetModel(folder); })
      .def("set_model", [](Config& c, const Path& program,
                           const Path& weights) { c.SetModel(program, weights); })
      .def("set_prog_file", [](Config& c, const Path& file) { c.SetProgFile(file); })
      .def("set_params_file", [](Config& c, const Path& file) { c.SetParamsFile(file); })
      .def("set_model_buffer",
           [](Config& c, const nb::bytes& program, size_t program_size, const nb::bytes& weights,
              size_t weights_size) {
             if (program_size > program.size() || weights_size > weights.size()) {
               throw Error("a size is larger than its buffer");
             }
             c.SetModelBuffer(program.c_str(), program_size, weights.c_str(), weights_size);
           })
      .def("model_dir", &Config::model_dir)
      .def("prog_file", &Config::prog_file)
      .def("params_file", &Config::params_file)
      .def("model_from_memory", &Config::model_from_memory)
      .def("switch_ir_optim", &Config::SwitchIrOptim, "x"_a = true)
      .def("ir_optim", &Config::ir_optim)
      .def("set_cpu_math_library_num_threads", &Config::SetCpuMathLibraryNumThreads)
      .def("cpu_math_library_num_threads", &Config::cpu_math_library_num_threads)
      .def("enable_mkldnn_bfloat16", &Config::EnableMkldnnBfloat16)
      .def("enable_use_gpu", &Config::EnableUseGpu, "memory_pool_init_size_mb"_a, "device_id"_a = 0,
           "precision_mode"_a = PrecisionType::kFloat32)
      .def("set_exec_stream",
           [](Config& c, uintptr_t stream) { c.SetExecStream(ToStream(stream)); })
      .def("disable_gpu", &Config::DisableGpu)
      .def("use_gpu", &Config::use_gpu)
      .def("gpu_device_id", &Config::gpu_device_id)
      .def("memory_pool_init_size_mb", &Config::memory_pool_init_size_mb)
      .def("enable_tensorrt_engine", &Config::EnableTensorRtEngine, "workspace_size"_a = 1 << 30,
           "max_batch_size"_a = 1, "min_subgraph_size"_a = 3,
           "precision_mode"_a = PrecisionType::kFloat32, "use_static"_a = false,
           "use_calib_mode"_a = true, "use_cuda_graph"_a = false)
      .def("tensorrt_engine_enabled", &Config::tensorrt_engine_enabled)
      .def("tensorrt_precision_mode", &Config::tensorrt_precision_mode)
      .def("collect_shape_range_info",
           [](Config& c, const Path& file) { c.CollectShapeRangeInfo(file); })
      .def("shape_range_info_collected", &Config::shape_range_info_collected)
      .def("shape_range_info_path", &Config::shape_range_info_path)
      .def("enable_custom_device", &Config::EnableCustomDevice, "device_type"_a, "device_id"_a = 0,
           "precision"_a = PrecisionType::kFloat32)
      .def("use_xpu", &Config::use_xpu)
      .def("enable_mkldnn", &Config::EnableMKLDNN)
      .def("disable_mkldnn", &Config::DisableMKLDNN)
      .def("mkldnn_enabled", &Config::mkldnn_enabled)
      .def("disable_glog_info", &Config::DisableGlogInfo)
      .def("glog_info_disabled", &Config::glog_info_disabled)
      .def(
          "enable_new_ir", [](Config& c, int on) { c.EnableNewIR(on != 0); }, "x"_a = true)
      .def("new_ir_enabled", &Config::new_ir_enabled)
      .def("pass_builder", &Config::pass_builder, nb::rv_policy::reference_internal)
      .def("delete_pass", &Config::DeletePass)
      .def("summary", &Config::Summary);
}

}  // namespace

void BindInferenceApi(nb::module_& module) {
  BindEnums(module);
  BindConfig(module);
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
             const Options& options = p.native_model().options();
             return Handle{p.GetInputHandle(name),
                           options.device == Device::kCuda ? options.gpu : -1};
           })
      .def("output_handle",
           [](Predictor& p, const std::string& name) {
             return Handle{p.GetOutputHandle(name), -1, true};
           })
      .def("run", &Run)
      .def("run_on", &RunOn)
      .def("reset_buffers", &Predictor::ResetBuffers)
      .def("clone", [](const Predictor& p, uintptr_t stream) { return p.Clone(ToStream(stream)); })
      .def("try_shrink_memory", &Predictor::TryShrinkMemory)
      .def("clear_intermediate_tensor", &Predictor::ClearIntermediateTensor);
}

}  // namespace skiff::python

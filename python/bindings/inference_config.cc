// Binds paddle.inference's Config and enumerations. skiff/_config.py widens the arguments' types.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "base/os/path.h"
#include "bindings.h"
#include "paddle_inference_api.h"
#include "skiff/error.h"

namespace skiff::python {
namespace {

using namespace nb::literals;
using paddle_infer::Config;
using paddle_infer::DataType;
using paddle_infer::PrecisionType;
using Path = std::filesystem::path;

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

void BindPasses(nb::module_& module) {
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
}

// Enabling it selects Skiff's NPU module. Each setter returns the object, for chaining.
void BindNnAdapter(nb::module_& module) {
  using Adapter = paddle::LiteNNAdapterConfig;
  nb::class_<Adapter> adapter(module, "NNAdapterConfig");
  adapter.def("enable", &Adapter::Enable, nb::rv_policy::none)
      .def("disable", &Adapter::Disable, nb::rv_policy::none);
  for (const char* name : {"set_device_names", "set_context_properties", "set_model_cache_dir",
                           "set_model_cache_buffers", "set_subgraph_partition_config_path",
                           "set_subgraph_partition_config_buffer"}) {
    adapter.def(name, [](nb::handle self, const nb::args&) { return nb::borrow(self); });
  }
}

void BindSettings(nb::class_<Config>& config) {
  config.def(nb::init<>())
      .def(nb::init<const Config&>())
      .def("__init__", [](Config* c, const Path& folder) { new (c) Config(os::ToText(folder)); })
      .def("__init__",
           [](Config* c, const Path& program, const Path& weights) {
             new (c) Config(os::ToText(program), os::ToText(weights));
           })
      .def("set_model", [](Config& c, const Path& folder) { c.SetModel(os::ToText(folder)); })
      .def("set_model",
           [](Config& c, const Path& program, const Path& weights) {
             c.SetModel(os::ToText(program), os::ToText(weights));
           })
      .def("set_prog_file", [](Config& c, const Path& file) { c.SetProgFile(os::ToText(file)); })
      .def("set_params_file",
           [](Config& c, const Path& file) { c.SetParamsFile(os::ToText(file)); })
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
           [](Config& c, uintptr_t stream) { c.SetExecStream(std::bit_cast<void*>(stream)); })
      .def("disable_gpu", &Config::DisableGpu)
      .def("use_gpu", &Config::use_gpu)
      .def("gpu_device_id", &Config::gpu_device_id)
      .def("memory_pool_init_size_mb", &Config::memory_pool_init_size_mb)
      .def("enable_tensorrt_engine", &Config::EnableTensorRtEngine, "workspace_size"_a = 1 << 30,
           "max_batch_size"_a = 1, "min_subgraph_size"_a = 3,
           "precision_mode"_a = PrecisionType::kFloat32, "use_static"_a = false,
           "use_calib_mode"_a = true, "use_cuda_graph"_a = false)
      .def("set_optim_cache_dir", &Config::SetOptimCacheDir)
      .def("tensorrt_engine_enabled", &Config::tensorrt_engine_enabled)
      .def("tensorrt_precision_mode", &Config::tensorrt_precision_mode)
      .def("collect_shape_range_info",
           [](Config& c, const Path& file) { c.CollectShapeRangeInfo(os::ToText(file)); })
      .def("shape_range_info_collected", &Config::shape_range_info_collected)
      .def("shape_range_info_path", &Config::shape_range_info_path)
      .def("enable_custom_device", &Config::EnableCustomDevice, "device_type"_a, "device_id"_a = 0,
           "precision"_a = PrecisionType::kFloat32)
      .def("use_xpu", &Config::use_xpu)
      .def("use_opencl", &Config::use_opencl)
      .def("nnadapter", &Config::NNAdapter, nb::rv_policy::reference_internal)
      .def("pass_builder", &Config::pass_builder, nb::rv_policy::reference_internal)
      .def("delete_pass", &Config::DeletePass)
      .def("summary", &Config::Summary);
}

// These only tune Paddle, and have no effect but on their getters.
void BindTuning(nb::class_<Config>& config) {
  // A switch takes any arguments, since none of them can be read back.
  const auto bind_switch = [&](const char* setter, void (*set)(Config&), const char* getter,
                               bool (Config::*get)() const) {
    config.def(setter, [set](Config& c, const nb::args&, const nb::kwargs&) { set(c); });
    config.def(getter, get);
  };
  // clang-format off
  bind_switch("enable_mkldnn", [](Config& c) { c.EnableMKLDNN(); },
              "mkldnn_enabled", &Config::mkldnn_enabled);
  bind_switch("enable_mkldnn_int8", [](Config& c) { c.EnableMkldnnInt8(); },
              "mkldnn_int8_enabled", &Config::mkldnn_int8_enabled);
  bind_switch("disable_glog_info", [](Config& c) { c.DisableGlogInfo(); },
              "glog_info_disabled", &Config::glog_info_disabled);
  bind_switch("enable_onnxruntime", [](Config& c) { c.EnableONNXRuntime(); },
              "onnxruntime_enabled", &Config::use_onnxruntime);
  bind_switch("enable_openvino_engine", [](Config& c) { c.EnableOpenVINOEngine(); },
              "openvino_engine_enabled", &Config::openvino_engine_enabled);
  bind_switch("enable_lite_engine", [](Config& c) { c.EnableLiteEngine(); },
              "lite_engine_enabled", &Config::lite_engine_enabled);
  bind_switch("enable_tensorrt_dla", [](Config& c) { c.EnableTensorRtDLA(); },
              "tensorrt_dla_enabled", &Config::tensorrt_dla_enabled);
  bind_switch("enable_tensorrt_inspector", [](Config& c) { c.EnableTensorRtInspector(); },
              "tensorrt_inspector_enabled", &Config::tensorrt_inspector_enabled);
  bind_switch("enable_tensorrt_varseqlen", [](Config& c) { c.EnableVarseqlen(); },
              "tensorrt_varseqlen_enabled", &Config::tensorrt_varseqlen_enabled);
  bind_switch("enable_tensorrt_explicit_quantization",
              [](Config& c) { c.EnableTensorRtExplicitQuantization(); },
              "tensorrt_explicit_quantization_enabled",
              &Config::tensorrt_explicit_quantization_enabled);
  bind_switch("set_trt_dynamic_shape_info",
              [](Config& c) { c.SetTRTDynamicShapeInfo({{"any input", {}}}, {}, {}); },
              "tensorrt_dynamic_shape_enabled", &Config::tensorrt_dynamic_shape_enabled);
  // clang-format on
  config.def("disable_mkldnn", &Config::DisableMKLDNN)
      .def("disable_onnxruntime", &Config::DisableONNXRuntime)
      .def("enable_new_ir", &Config::EnableNewIR)
      .def("new_ir_enabled", &Config::new_ir_enabled)
      .def("switch_specify_input_names", &Config::SwitchSpecifyInputNames)
      .def("specify_input_name", &Config::specify_input_name)
      .def("set_tensorrt_optimization_level", &Config::SetTensorRtOptimizationLevel)
      .def("tensorrt_optimization_level", &Config::tensorrt_optimization_level)
      .def("enable_tuned_tensorrt_dynamic_shape",
           [](Config& c, const Path& file, bool builds_in_run) {
             c.EnableTunedTensorRtDynamicShape(os::ToText(file), builds_in_run);
           })
      .def("tuned_tensorrt_dynamic_shape", &Config::tuned_tensorrt_dynamic_shape)
      .def("trt_allow_build_at_runtime", &Config::trt_allow_build_at_runtime)
      .def("use_feed_fetch_ops_enabled", &Config::use_feed_fetch_ops_enabled)
      .def("fraction_of_gpu_memory_for_pool", &Config::fraction_of_gpu_memory_for_pool);
}

}  // namespace

void BindInferenceConfig(nb::module_& module) {
  BindEnums(module);
  BindPasses(module);
  BindNnAdapter(module);
  nb::class_<Config> config(module, "Config");
  BindSettings(config);
  BindTuning(config);
}

}  // namespace skiff::python

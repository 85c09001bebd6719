// paddle_infer::Config, which chooses a predictor's model, device and precision. It is valid C++11.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "paddle_infer_declare.h"
#include "paddle_pass_builder.h"
#include "paddle_predictor.h"

namespace paddle {

struct LiteNNAdapterConfig {
  LiteNNAdapterConfig& Enable() {
    use_nnadapter = true;
    return *this;
  }
  LiteNNAdapterConfig& Disable() {
    use_nnadapter = false;
    return *this;
  }
  LiteNNAdapterConfig& SetDeviceNames(const std::vector<std::string>&) { return *this; }
  LiteNNAdapterConfig& SetContextProperties(const std::string&) { return *this; }
  LiteNNAdapterConfig& SetModelCacheDir(const std::string&) { return *this; }
  LiteNNAdapterConfig& SetSubgraphPartitionConfigPath(const std::string&) { return *this; }
  LiteNNAdapterConfig& SetSubgraphPartitionConfigBuffer(const std::string&) { return *this; }

  bool use_nnadapter = false;
};

// Setters only record: files and devices are checked when a predictor is made. One Config may make
// any number of predictors.
class PD_INFER_DECL AnalysisConfig {
  using Names = std::vector<std::string>;
  using NameSet = std::unordered_set<std::string>;
  using Shapes = std::map<std::string, std::vector<int>>;

 public:
  // All but kFloat32 select Skiff's half precision. A quantised model's layers are int8 in any.
  enum class Precision { kFloat32 = 0, kInt8, kHalf, kBf16 };

  AnalysisConfig() = default;
  explicit AnalysisConfig(const std::string& model_dir) { SetModel(model_dir); }
  AnalysisConfig(const std::string& prog_file, const std::string& params_file) {
    SetModel(prog_file, params_file);
  }

  // These name the model. If the first of two names is a folder, the second is its files' common
  // prefix.
  void SetModel(const std::string& model_dir);
  void SetModel(const std::string& prog_file, const std::string& params_file);
  void SetProgFile(const std::string& prog_file) { SetModel(prog_file, params_file_); }
  void SetParamsFile(const std::string& params_file) { SetModel(prog_file_, params_file); }
  // Copies the bytes, which prog_file() and params_file() then return.
  void SetModelBuffer(const char* prog, size_t prog_size, const char* params, size_t params_size);
  const std::string& model_dir() const { return model_dir_; }
  const std::string& prog_file() const { return prog_file_; }
  const std::string& params_file() const { return params_file_; }
  bool model_from_memory() const { return model_from_memory_; }

  // False skips the graph rewrites and keeps the device's fast kernels.
  void SwitchIrOptim(int on = true) { ir_optim_ = on != 0; }
  bool ir_optim() const { return ir_optim_; }

  // These configure the CPU. No more threads start than there are cores to run them.
  void SetCpuMathLibraryNumThreads(int threads) { threads_ = threads; }
  int cpu_math_library_num_threads() const { return threads_; }
  void EnableMkldnnBfloat16() { bfloat16_ = true; }
  void EnableOnednnBfloat16() { EnableMkldnnBfloat16(); }
  bool mkldnn_bfloat16_enabled() const { return bfloat16_; }
  bool onednn_bfloat16_enabled() const { return bfloat16_; }

  // These configure the GPU. Skiff's own engine takes TensorRT's place, and uses only its
  // precision and calibration. With kInt8 and `use_calib_mode`, a float model runs in fp32 until
  // the predictor is destroyed. That writes a table, with which later predictors are int8.
  void EnableUseGpu(uint64_t memory_pool_init_size_mb, int device_id = 0,
                    Precision precision = Precision::kFloat32);
  void DisableGpu() { use_gpu_ = tensorrt_ = false; }
  void EnableTensorRtEngine(int64_t workspace_size = 1 << 30, int max_batch_size = 1,
                            int min_subgraph_size = 3, Precision precision = Precision::kFloat32,
                            bool use_static = false, bool use_calib_mode = true,
                            bool use_cuda_graph = false);
  // Calibration tables are kept here, and by default in `_opt_cache` beside the model.
  void SetOptimCacheDir(const std::string& folder) { optim_cache_dir_ = folder; }
  // The stream is a cudaStream_t, which the caller continues to own.
  void SetExecStream(void* stream) {
    stream_ = stream;
    external_stream_ = true;
  }
  bool use_gpu() const { return use_gpu_; }
  int gpu_device_id() const { return gpu_device_id_; }
  int memory_pool_init_size_mb() const { return static_cast<int>(memory_pool_mb_); }
  Precision gpu_precision_mode() const { return gpu_precision_; }
  bool tensorrt_engine_enabled() const { return tensorrt_; }
  Precision tensorrt_precision_mode() const { return tensorrt_precision_; }
  bool tensorrt_calibration_enabled() const {
    return tensorrt_ && tensorrt_precision_ == Precision::kInt8 && use_calib_mode_;
  }
  const std::string& optim_cache_dir() const { return optim_cache_dir_; }
  void* GetExecStream() const { return stream_; }
  bool external_stream_enabled() const { return external_stream_; }
  // Skiff needs no shape ranges. The predictor writes a file with none, since clients look for it.
  void CollectShapeRangeInfo(const std::string& path) {
    shape_range_path_ = path;
    collects_shapes_ = !path.empty();
  }
  bool shape_range_info_collected() const { return collects_shapes_; }
  const std::string& shape_range_info_path() const { return shape_range_path_; }

  // Of the other devices, Skiff has "npu" (which NNAdapter means too) and "opencl". With any other,
  // making a predictor throws.
  void EnableNpu(int id = 0) { EnableCustomDevice("npu", id); }
  void EnableOpenCL() { other_device_ = "opencl"; }
  bool use_opencl() const { return other_device_ == "opencl"; }
  void EnableXpu(int = 0, bool = false, bool = false, const std::string& = "",
                 const std::string& = "", bool = false, bool = false) {
    other_device_ = "xpu";
  }
  void EnableIpu(int = 1, int = 1, bool = false, int = 1) { other_device_ = "ipu"; }
  void EnableCustomDevice(const std::string& type, int id = 0, Precision = Precision::kFloat32) {
    other_device_ = type;
    other_device_id_ = id;
  }
  LiteNNAdapterConfig& NNAdapter() { return nnadapter_; }
  bool use_xpu() const { return other_device_ == "xpu"; }
  bool use_ipu() const { return other_device_ == "ipu"; }
  bool use_npu() const { return other_device_ == "npu"; }
  int npu_device_id() const { return other_device_id_; }
  int custom_device_id() const { return other_device_id_; }
  bool use_custom_device() const { return !custom_device_type().empty(); }
  std::string custom_device_type() const {
    return nnadapter_.use_nnadapter ? "nnadapter" : other_device_;
  }

  std::string Summary() const;
  NativeConfig ToNativeConfig() const;
  // A Config that is marked as invalid makes no predictor.
  void SetInValid() const { is_valid_ = false; }
  bool is_valid() const { return is_valid_; }
  // This makes PaddlePredictor::Run bind its PaddleTensors by name, and not by position.
  void SwitchSpecifyInputNames(bool on = true) { specify_input_name_ = on; }
  bool specify_input_name() const { return specify_input_name_; }

  // The remaining settings only tune Paddle, and have no effect but on their getters.
  PassStrategy* pass_builder() const { return &passes_; }
  void DeletePass(const std::string& name) { passes_.DeletePass(name); }
  void EnableCustomPasses(const Names&, bool = false) {}
  void SetOptimizationLevel(int) {}
  void SwitchIrDebug(int = true, const Names& = {}) {}
  void EnableCINN() { noted_.cinn = true; }
  void Exp_EnableCINNCompiler() { EnableCINN(); }
  bool cinn_enabled() const { return noted_.cinn; }
  bool cinn_compiler_enabled() const { return cinn_enabled(); }
  void DisableFCPadding() { noted_.fc_padding = false; }
  bool use_fc_padding() const { return noted_.fc_padding; }

  void EnableMemoryOptim(bool on = true) { noted_.memory_optim = on; }
  bool enable_memory_optim() const { return noted_.memory_optim; }
  void EnableNewIR(bool on = true) { noted_.new_ir = on; }
  bool new_ir_enabled() const { return noted_.new_ir; }
  void EnableNewExecutor(bool on = true) { noted_.new_executor = on; }
  bool new_executor_enabled() const { return noted_.new_executor; }
  void SwitchUseFeedFetchOps(int = true) {}
  bool use_feed_fetch_ops_enabled() const { return false; }
  void EnableSaveOptimModel(bool) {}
  void UseOptimizedModel(bool = true) {}
  void PartiallyRelease() {}
  void DisableGlogInfo() { noted_.glog_disabled = true; }
  bool glog_info_disabled() const { return noted_.glog_disabled; }
  void EnableProfile() { noted_.profile = true; }
  bool profile_enabled() const { return noted_.profile; }

  void EnableMKLDNN() { noted_.mkldnn = true; }
  void EnableONEDNN() { EnableMKLDNN(); }
  void DisableMKLDNN() { noted_.mkldnn = false; }
  void DisableONEDNN() { DisableMKLDNN(); }
  bool mkldnn_enabled() const { return noted_.mkldnn; }
  bool onednn_enabled() const { return mkldnn_enabled(); }
  // A quantised model runs in int8 with or without this. As in Paddle, a float one stays as it is.
  void EnableMkldnnInt8(const NameSet& = {}) { noted_.mkldnn_int8 = true; }
  void EnableOnednnInt8(const NameSet& = {}) { EnableMkldnnInt8(); }
  bool mkldnn_int8_enabled() const { return noted_.mkldnn_int8; }
  bool onednn_int8_enabled() const { return mkldnn_int8_enabled(); }
  void EnableMkldnnQuantizer() { noted_.mkldnn_quantizer = true; }
  bool mkldnn_quantizer_enabled() const { return noted_.mkldnn_quantizer; }
  void DisableMkldnnFcPasses() { noted_.fc_passes_disabled = true; }
  void DisableOnednnFcPasses() { DisableMkldnnFcPasses(); }
  bool mkldnn_fc_passes_disabled() const { return noted_.fc_passes_disabled; }
  bool onednn_fc_passes_disabled() const { return mkldnn_fc_passes_disabled(); }
  void SetMkldnnCacheCapacity(int) {}
  void SetOnednnCacheCapacity(int) {}
  void SetMKLDNNOp(const NameSet&) {}
  void SetONEDNNOp(const NameSet&) {}
  void SetBfloat16Op(const NameSet&) {}

  void EnableONNXRuntime() { noted_.onnxruntime = true; }
  void DisableONNXRuntime() { noted_.onnxruntime = false; }
  bool use_onnxruntime() const { return noted_.onnxruntime; }
  void EnableORTOptimization() { noted_.ort_optimization = true; }
  bool ort_optimization_enabled() const { return noted_.ort_optimization; }
  void EnableOpenVINOEngine(Precision = Precision::kFloat32) { noted_.openvino = true; }
  bool openvino_engine_enabled() const { return noted_.openvino; }
  void EnableLiteEngine(Precision = Precision::kFloat32, bool = false, const Names& = {},
                        const Names& = {}) {
    noted_.lite_engine = true;
  }
  bool lite_engine_enabled() const { return noted_.lite_engine; }

  void EnableCUDNN() { noted_.cudnn = true; }
  bool cudnn_enabled() const { return noted_.cudnn; }
  void EnableGpuMultiStream() { noted_.multi_stream = true; }
  bool thread_local_stream_enabled() const { return noted_.multi_stream; }
  // Skiff takes no pool in advance.
  float fraction_of_gpu_memory_for_pool() const { return 0; }
  void EnableLowPrecisionIO(bool = true) {}
  void Exp_DisableMixedPrecisionOps(const NameSet&) {}
  void Exp_EnableMixedPrecisionOps(const NameSet&) {}
  void Exp_EnableUseCutlass() {}
  void Exp_SparseConvUsingBuffer(const std::vector<std::vector<int>>&,
                                 const std::vector<std::vector<int>>&) {}

  void SetTRTDynamicShapeInfo(const Shapes& least, const Shapes&, const Shapes&, bool = false) {
    noted_.dynamic_shapes = !least.empty();
  }
  bool tensorrt_dynamic_shape_enabled() const { return noted_.dynamic_shapes; }
  void EnableTunedTensorRtDynamicShape(const std::string& path = "", bool builds_in_run = true) {
    shape_range_path_ = path;
    noted_.tuned_shapes = true;
    noted_.builds_in_run = builds_in_run;
  }
  bool tuned_tensorrt_dynamic_shape() const { return noted_.tuned_shapes; }
  bool trt_allow_build_at_runtime() const { return noted_.builds_in_run; }
  void EnableTensorRTMemoryOptim(bool on = true, int = 0) { noted_.memory_sharing = on; }
  bool trt_engine_memory_sharing() const { return noted_.memory_sharing; }
  void EnableTensorRtInspector(bool = false) { noted_.inspector = true; }
  bool tensorrt_inspector_enabled() const { return noted_.inspector; }
  void EnableTensorRtDLA(int = 0) { noted_.dla = true; }
  bool tensorrt_dla_enabled() const { return noted_.dla; }
  void EnableVarseqlen() { noted_.varseqlen = true; }
  bool tensorrt_varseqlen_enabled() const { return noted_.varseqlen; }
  void EnableTensorRtExplicitQuantization() { noted_.explicit_quantization = true; }
  bool tensorrt_explicit_quantization_enabled() const { return noted_.explicit_quantization; }
  void SetTensorRtOptimizationLevel(int level) { noted_.tensorrt_level = level; }
  int tensorrt_optimization_level() const { return noted_.tensorrt_level; }
  void Exp_DisableTensorRtOPs(const Names&) {}
  void Exp_DisableTensorRtSubgraph(const Names&) {}
  void Exp_DisableTensorRTDynamicShapeOPs(bool) {}
  void Exp_SpecifyTensorRTSubgraphPrecision(const Names&, const Names&, const Names&) {}
  void MarkTrtEngineOutputs(const Names& = {}) {}

  void SetXpuDeviceId(int id = 0) { noted_.xpu_device_id = id; }
  int xpu_device_id() const { return noted_.xpu_device_id; }
  void SetIpuConfig(bool = false, int = 1, float = 1, bool = false, bool = false) {}
  void SetIpuCustomInfo(const std::vector<Names>& = {}, const std::map<std::string, bool>& = {}) {}
  void LoadIpuConfig(const std::string&) {}

 private:
  std::string model_dir_;
  std::string prog_file_;
  std::string params_file_;
  bool model_from_memory_ = false;
  bool ir_optim_ = true;
  bool specify_input_name_ = false;
  mutable bool is_valid_ = true;
  int threads_ = 1;
  bool bfloat16_ = false;

  bool use_gpu_ = false;
  int gpu_device_id_ = 0;
  uint64_t memory_pool_mb_ = 100;
  Precision gpu_precision_ = Precision::kFloat32;
  bool tensorrt_ = false;
  Precision tensorrt_precision_ = Precision::kFloat32;
  bool use_calib_mode_ = false;
  std::string optim_cache_dir_;
  void* stream_ = nullptr;
  bool external_stream_ = false;
  std::string shape_range_path_;
  bool collects_shapes_ = false;
  std::string other_device_;
  int other_device_id_ = 0;
  LiteNNAdapterConfig nnadapter_;

  struct Noted {
    bool fc_padding = true;
    bool cinn = false;
    bool memory_optim = false;
    bool new_ir = false;
    bool new_executor = false;
    bool glog_disabled = false;
    bool profile = false;
    bool mkldnn = false;
    bool mkldnn_int8 = false;
    bool mkldnn_quantizer = false;
    bool fc_passes_disabled = false;
    bool onnxruntime = false;
    bool ort_optimization = false;
    bool openvino = false;
    bool lite_engine = false;
    bool cudnn = false;
    bool multi_stream = false;
    bool dynamic_shapes = false;
    bool tuned_shapes = false;
    bool builds_in_run = false;
    bool memory_sharing = false;
    bool inspector = false;
    bool dla = false;
    bool varseqlen = false;
    bool explicit_quantization = false;
    int tensorrt_level = 3;
    int xpu_device_id = 0;
  };
  Noted noted_;
  mutable PassStrategy passes_;
};

}  // namespace paddle

namespace paddle_infer {

using Config = paddle::AnalysisConfig;
using PrecisionType = Config::Precision;

}  // namespace paddle_infer

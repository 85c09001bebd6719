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

namespace paddle {

struct NativeConfig {
  std::string model_dir;
  std::string prog_file;
  std::string param_file;
  bool use_gpu;
  int device;
};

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
  // All but kFloat32 select Skiff's half precision. int8 comes from the model being quantised.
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
  bool mkldnn_bfloat16_enabled() const { return bfloat16_; }

  // These configure the GPU. Skiff's own engine takes TensorRT's place, and uses only its
  // precision.
  void EnableUseGpu(uint64_t memory_pool_init_size_mb, int device_id = 0,
                    Precision precision = Precision::kFloat32);
  void DisableGpu() { use_gpu_ = tensorrt_ = false; }
  void EnableTensorRtEngine(int64_t workspace_size = 1 << 30, int max_batch_size = 1,
                            int min_subgraph_size = 3, Precision precision = Precision::kFloat32,
                            bool use_static = false, bool use_calib_mode = true,
                            bool use_cuda_graph = false);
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
  void* GetExecStream() const { return stream_; }
  bool external_stream_enabled() const { return external_stream_; }
  // Skiff needs no shape ranges. The predictor writes a file with none, since clients look for it.
  void CollectShapeRangeInfo(const std::string& path) { shape_range_path_ = path; }
  bool shape_range_info_collected() const { return !shape_range_path_.empty(); }
  const std::string& shape_range_info_path() const { return shape_range_path_; }

  // Of the other devices, Skiff has "npu" (which NNAdapter means too) and "opencl". With any other,
  // making a predictor throws.
  void EnableNpu(int = 0) { other_device_ = "npu"; }
  void EnableOpenCL() { other_device_ = "opencl"; }
  bool use_opencl() const { return other_device_ == "opencl"; }
  void EnableXpu(int = 0, bool = false, bool = false, const std::string& = "",
                 const std::string& = "", bool = false, bool = false) {
    other_device_ = "xpu";
  }
  void EnableIpu(int = 1, int = 1, bool = false, int = 1) { other_device_ = "ipu"; }
  void EnableCustomDevice(const std::string& type, int = 0, Precision = Precision::kFloat32) {
    other_device_ = type;
  }
  LiteNNAdapterConfig& NNAdapter() { return nnadapter_; }
  bool use_xpu() const { return other_device_ == "xpu"; }
  bool use_custom_device() const { return !custom_device_type().empty(); }
  std::string custom_device_type() const {
    return nnadapter_.use_nnadapter ? "nnadapter" : other_device_;
  }

  std::string Summary() const;
  NativeConfig ToNativeConfig() const {
    return {model_dir_, prog_file_, params_file_, use_gpu_, gpu_device_id_};
  }
  bool is_valid() const { return true; }

  // The remaining settings only tune Paddle, and have no effect. Those in this group can be read
  // back.
  void EnableMKLDNN() { mkldnn_ = true; }
  void DisableMKLDNN() { mkldnn_ = false; }
  void EnableONEDNN() { EnableMKLDNN(); }
  void DisableONEDNN() { DisableMKLDNN(); }
  bool mkldnn_enabled() const { return mkldnn_; }
  bool onednn_enabled() const { return mkldnn_; }
  void EnableMemoryOptim(bool on = true) { memory_optim_ = on; }
  bool enable_memory_optim() const { return memory_optim_; }
  void DisableGlogInfo() { glog_disabled_ = true; }
  bool glog_info_disabled() const { return glog_disabled_; }
  void EnableNewIR(bool on = true) { new_ir_ = on; }
  bool new_ir_enabled() const { return new_ir_; }
  void EnableProfile() { profile_ = true; }
  bool profile_enabled() const { return profile_; }
  PassStrategy* pass_builder() const { return &passes_; }
  void DeletePass(const std::string& name) { passes_.DeletePass(name); }

  void SwitchUseFeedFetchOps(int = true) {}
  void SwitchSpecifyInputNames(bool = true) {}
  void SwitchIrDebug(int = true, const Names& = {}) {}
  void EnableNewExecutor(bool = true) {}
  void SetOptimizationLevel(int) {}
  void SetOptimCacheDir(const std::string&) {}
  void EnableSaveOptimModel(bool) {}
  void UseOptimizedModel(bool = true) {}
  void EnableCustomPasses(const Names&, bool = false) {}
  void EnableCINN() {}
  void DisableFCPadding() {}

  void SetMkldnnCacheCapacity(int) {}
  void SetOnednnCacheCapacity(int) {}
  void SetMKLDNNOp(const NameSet&) {}
  void SetBfloat16Op(const NameSet&) {}
  void EnableMkldnnInt8(const NameSet& = {}) {}
  void DisableMkldnnFcPasses() {}
  void EnableONNXRuntime() {}
  void DisableONNXRuntime() {}
  void EnableORTOptimization() {}
  void EnableOpenVINOEngine(Precision = Precision::kFloat32) {}
  void EnableLiteEngine(Precision = Precision::kFloat32, bool = false, const Names& = {},
                        const Names& = {}) {}

  void EnableCUDNN() {}
  void EnableGpuMultiStream() {}
  void EnableLowPrecisionIO(bool = true) {}
  void Exp_DisableMixedPrecisionOps(const NameSet&) {}
  void Exp_EnableMixedPrecisionOps(const NameSet&) {}
  void Exp_EnableUseCutlass() {}
  void SetTRTDynamicShapeInfo(const Shapes&, const Shapes&, const Shapes&, bool = false) {}
  void EnableTunedTensorRtDynamicShape(const std::string& = "", bool = true) {}
  void Exp_DisableTensorRtOPs(const Names&) {}
  void MarkTrtEngineOutputs(const Names& = {}) {}
  void EnableTensorRTMemoryOptim(bool = true, int = 0) {}
  void EnableTensorRtInspector(bool = false) {}
  void EnableTensorRtDLA(int = 0) {}
  void EnableVarseqlen() {}
  void SetXpuDeviceId(int = 0) {}
  void SetIpuCustomInfo(const std::vector<Names>& = {}, const std::map<std::string, bool>& = {}) {}

 private:
  std::string model_dir_;
  std::string prog_file_;
  std::string params_file_;
  bool model_from_memory_ = false;
  bool ir_optim_ = true;
  int threads_ = 1;
  bool bfloat16_ = false;

  bool use_gpu_ = false;
  int gpu_device_id_ = 0;
  uint64_t memory_pool_mb_ = 100;
  Precision gpu_precision_ = Precision::kFloat32;
  bool tensorrt_ = false;
  Precision tensorrt_precision_ = Precision::kFloat32;
  void* stream_ = nullptr;
  bool external_stream_ = false;
  std::string shape_range_path_;
  std::string other_device_;
  LiteNNAdapterConfig nnadapter_;

  bool mkldnn_ = false;
  bool memory_optim_ = false;
  bool glog_disabled_ = false;
  bool new_ir_ = false;
  bool profile_ = false;
  mutable PassStrategy passes_;
};

}  // namespace paddle

namespace paddle_infer {

using Config = paddle::AnalysisConfig;
using PrecisionType = Config::Precision;

}  // namespace paddle_infer

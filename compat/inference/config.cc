// Implements the methods of paddle_infer::Config that are not inline.
#include <sstream>

#include "paddle_analysis_config.h"
#include "skiff/error.h"

namespace paddle {

void AnalysisConfig::SetModel(const std::string& model_dir) {
  model_dir_ = model_dir;
  prog_file_.clear();
  params_file_.clear();
  model_from_memory_ = false;
}

void AnalysisConfig::SetModel(const std::string& prog_file, const std::string& params_file) {
  prog_file_ = prog_file;
  params_file_ = params_file;
  model_dir_.clear();
  model_from_memory_ = false;
}

void AnalysisConfig::SetModelBuffer(const char* prog, size_t prog_size, const char* params,
                                    size_t params_size) {
  if ((!prog && prog_size > 0) || (!params && params_size > 0)) {
    throw skiff::Error("a model's buffer is a null pointer");
  }
  prog_file_.assign(prog, prog + prog_size);
  params_file_.assign(params, params + params_size);
  model_dir_.clear();
  model_from_memory_ = true;
}

void AnalysisConfig::EnableUseGpu(uint64_t memory_pool_init_size_mb, int device_id,
                                  Precision precision) {
  use_gpu_ = true;
  memory_pool_mb_ = memory_pool_init_size_mb;
  gpu_device_id_ = device_id;
  gpu_precision_ = precision;
}

void AnalysisConfig::EnableTensorRtEngine(int64_t, int, int, Precision precision, bool,
                                          bool use_calib_mode, bool) {
  use_calib_mode_ = use_calib_mode;
  tensorrt_ = true;
  tensorrt_precision_ = precision;
}

NativeConfig AnalysisConfig::ToNativeConfig() const {
  NativeConfig config;
  config.model_dir = model_dir_;
  config.prog_file = prog_file_;
  config.param_file = params_file_;
  config.use_gpu = use_gpu_;
  config.use_xpu = use_xpu();
  config.device = gpu_device_id_;
  config.specify_input_name = specify_input_name_;
  config.SetCpuMathLibraryNumThreads(threads_);
  return config;
}

std::string AnalysisConfig::Summary() const {
  std::ostringstream text;
  const auto row = [&](const char* name, const auto& value) {
    text << name << ": " << std::boolalpha << value << '\n';
  };
  if (model_from_memory_) {
    row("model_from_memory", true);
  } else if (!model_dir_.empty()) {
    row("model_dir", model_dir_);
  } else {
    row("model_file", prog_file_);
    row("params_file", params_file_);
  }
  row("cpu_math_thread", threads_);
  row("enable_mkldnn_bfloat16", bfloat16_);
  row("use_gpu", use_gpu_);
  if (use_gpu_) row("gpu_device_id", gpu_device_id_);
  row("use_tensorrt", tensorrt_);
  row("ir_optim", ir_optim_);
  return text.str();
}

}  // namespace paddle

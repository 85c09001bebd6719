// InfRT's predictor. Its tensors are in host memory, even when the model runs on the GPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "paddle/phi/core/dense_tensor.h"
#include "skiff/session.h"

namespace infrt {

class InfRtConfig {
 public:
  // Despite the names, these are the program file and the weight file.
  void set_model_dir(const std::string& path) { model_dir_ = path; }
  const std::string& model_dir() const { return model_dir_; }
  void set_param_dir(const std::string& path) { param_dir_ = path; }
  const std::string& param_dir() const { return param_dir_; }

  // Enabling either the GPU or TensorRT runs the model on GPU 0.
  void enable_gpu() { gpu_ = true; }
  bool gpu_enabled() const { return gpu_; }
  void enable_tensorrt() { tensorrt_ = true; }
  void disable_tensorrt() { tensorrt_ = false; }
  bool tensorrt_enabled() const { return tensorrt_; }

  // These have no effect, since Skiff reads no MLIR and has its own kernels.
  void set_mlir_path(const std::string& path) { mlir_path_ = path; }
  const std::string& mlir_path() const { return mlir_path_; }
  void set_shared_libs(const std::vector<std::string>& paths) { shared_libs_ = paths; }
  const std::vector<std::string>& shared_libs() const { return shared_libs_; }

 private:
  std::string model_dir_;
  std::string param_dir_;
  std::string mlir_path_;
  std::vector<std::string> shared_libs_;
  bool gpu_ = false;
  bool tensorrt_ = false;
};

class SKIFF_API InfRtPredictor {
 public:
  explicit InfRtPredictor(const InfRtConfig& config);

  void Run();
  int GetInputNum() const { return static_cast<int>(inputs_.size()); }
  int GetOutputNum() const { return static_cast<int>(outputs_.size()); }
  // The pointers stay valid for as long as the predictor lives.
  phi::DenseTensor* GetInput(int index);
  phi::DenseTensor* GetOutput(int index);

 private:
  skiff::Session session_;
  std::vector<phi::DenseTensor> inputs_;
  std::vector<phi::DenseTensor> outputs_;
};

inline std::unique_ptr<InfRtPredictor> CreateInfRtPredictor(const InfRtConfig& config) {
  return std::make_unique<InfRtPredictor>(config);
}

}  // namespace infrt

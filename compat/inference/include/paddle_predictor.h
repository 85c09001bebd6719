// Paddle 1's API, which Paddle still has: CreatePaddlePredictor, PaddleTensor and ZeroCopyTensor.
// It is an adapter on paddle_infer::Predictor, and is valid as C++11.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "paddle_infer_declare.h"
#include "paddle_tensor.h"

namespace paddle_infer {
class Predictor;
}  // namespace paddle_infer

namespace paddle {

class AnalysisConfig;
struct NativeConfig;

// Bytes that it owns, and that a copy of it copies; or the caller's, which a copy refers to too.
class PD_INFER_DECL PaddleBuf {
 public:
  PaddleBuf() = default;
  explicit PaddleBuf(size_t length) : owned_(length) {}
  PaddleBuf(void* data, size_t length) { Reset(data, length); }

  // Throws if the caller's memory is too short.
  void Resize(size_t length);
  void Reset(void* data, size_t length) {
    owned_ = std::vector<char>();
    external_ = data;
    external_length_ = length;
  }
  void* data() const { return external_ ? external_ : const_cast<char*>(owned_.data()); }
  size_t length() const { return external_ ? external_length_ : owned_.size(); }
  bool empty() const { return length() == 0; }

 private:
  std::vector<char> owned_;
  void* external_ = nullptr;
  size_t external_length_ = 0;
};

struct PaddleTensor {
  std::string name;
  std::vector<int> shape;
  PaddleBuf data;
  PaddleDType dtype = PaddleDType::FLOAT32;
  std::vector<std::vector<size_t>> lod;
};

class ZeroCopyTensor : public paddle_infer::Tensor {
 public:
  explicit ZeroCopyTensor(const paddle_infer::Tensor& handle) : paddle_infer::Tensor(handle) {}

  template <typename T>
  void copy_from_cpu(const T* data) {
    CopyFromCpu(data);
  }
  template <typename T>
  void copy_to_cpu(T* data) const {
    CopyToCpu(data);
  }
  void copy_strings_from_cpu(const paddle_infer::Strings* data) { CopyStringsFromCpu(data); }
};

// Each method does what its counterpart in paddle_infer::Predictor does.
class PD_INFER_DECL PaddlePredictor {
 public:
  struct Config {
    std::string model_dir;
  };

  explicit PaddlePredictor(const AnalysisConfig& config);
  explicit PaddlePredictor(const NativeConfig& config);
  PaddlePredictor(const PaddlePredictor&) = delete;
  PaddlePredictor& operator=(const PaddlePredictor&) = delete;
  ~PaddlePredictor();

  // Binds by position, unless the config specifies input names.
  bool Run(const std::vector<PaddleTensor>& inputs, std::vector<PaddleTensor>* outputs,
           int batch_size = -1);
  bool Run(const std::vector<Tensor>& inputs, std::vector<Tensor>* outputs);

  std::unique_ptr<ZeroCopyTensor> GetInputTensor(const std::string& name);
  std::unique_ptr<ZeroCopyTensor> GetOutputTensor(const std::string& name);
  bool ZeroCopyRun(bool switch_stream = false);

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  std::map<std::string, std::vector<int64_t>> GetInputTensorShape() const;
  std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() const;
  std::map<std::string, DataType> GetInputTypes() const;
  std::map<std::string, DataType> GetOutputTypes() const;

  // Returns the bytes of the model's own program, where Paddle returns its optimised one.
  std::string GetSerializedProgram() const;

  std::unique_ptr<PaddlePredictor> Clone(void* stream = nullptr) const;
  void* GetExecStream() const;
  uint64_t TryShrinkMemory();
  void ClearIntermediateTensor();
  void RegisterInputHook(const paddle_infer::InputTensorHookFunc& hook);
  void RegisterOutputHook(const paddle_infer::OutputTensorHookFunc& hook);

 private:
  PaddlePredictor(const PaddlePredictor& original, void* stream);

  std::unique_ptr<paddle_infer::Predictor> predictor_;
  bool binds_by_name_;
  std::shared_ptr<const std::string> program_;  // It is null if the program has a file.
};

struct NativeConfig : PaddlePredictor::Config {
  std::string prog_file;
  std::string param_file;
  bool use_gpu = false;
  bool use_xpu = false;
  int device = 0;
  float fraction_of_gpu_memory = -1;  // It has no effect.
  bool specify_input_name = false;

  void SetCpuMathLibraryNumThreads(int threads) { threads_ = threads; }
  int cpu_math_library_num_threads() const { return threads_; }

 private:
  int threads_ = 1;
};

// All of them mean Skiff's one engine.
enum class PaddleEngineKind { kNative, kAutoMixedTensorRT, kAnalysis, kONNXRuntime };

template <typename ConfigT, PaddleEngineKind = PaddleEngineKind::kAnalysis>
std::unique_ptr<PaddlePredictor> CreatePaddlePredictor(const ConfigT& config) {
  return std::unique_ptr<PaddlePredictor>(new PaddlePredictor(config));
}

}  // namespace paddle

// The Paddle Inference API, on Skiff. Valid as C++11. Errors are thrown as std::runtime_error, and
// leave the predictor usable.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "paddle_analysis_config.h"
#include "paddle_infer_declare.h"
#include "paddle_predictor.h"
#include "paddle_tensor.h"

namespace paddle_infer {

// Serves one thread at a time. A call throws if another thread is inside, or has replaced this
// thread's input or result before it was used. Give each thread a Clone.
class PD_INFER_DECL Predictor {
 public:
  explicit Predictor(const Config& config);
  // `adjust` may change the native options that the Config stands for. Their `should_stop` applies
  // to runs too. Paddle lacks this.
  Predictor(const Config& config, const std::function<void(skiff::Options&)>& adjust);
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  // These return what the model declares. An unknown extent is -1.
  std::map<std::string, std::vector<int64_t>> GetInputTensorShape() const;
  std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() const;
  std::map<std::string, DataType> GetInputTypes() const;
  std::map<std::string, DataType> GetOutputTypes() const;
  std::unique_ptr<Tensor> GetInputHandle(const std::string& name);
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name);

  // Returns true, or throws.
  bool Run();
  // Binds by name if every input has one of the model's, and by position otherwise.
  bool Run(const std::vector<paddle::Tensor>& inputs, std::vector<paddle::Tensor>* outputs);

  // Shares the weights, and may be called from any thread. It takes a stream if, and only if, the
  // Config had one. The clone's buffers start from their stored values.
  std::unique_ptr<Predictor> Clone(void* stream = nullptr) const;
  void* GetExecStream() const { return stream_; }

  // Gives back working memory, and returns how many bytes. Inputs and outputs stay. If it is called
  // after every run, it keeps the memory while requests are at least a quarter of the largest.
  uint64_t TryShrinkMemory();
  // Gives back the inputs and outputs too.
  void ClearIntermediateTensor();

  // Operators are fused, so hooks see only the model's inputs ("feed") and outputs ("fetch").
  void RegisterInputHook(const InputTensorHookFunc& hook) { input_hooks_.push_back(hook); }
  void RegisterOutputHook(const OutputTensorHookFunc& hook) { output_hooks_.push_back(hook); }

  // Gives the model's buffers their stored values again. Paddle lacks this.
  void ResetBuffers();
  // Gives access to the native API. Paddle lacks this.
  const skiff::Model& native_model() const;

 private:
  Predictor(const Predictor& original, void* stream);
  const std::vector<skiff::Tensor>& RunWithHooks(const std::vector<skiff::Tensor>& inputs);

  std::shared_ptr<detail::Slots> slots_;
  void* stream_;
  bool external_stream_;
  std::vector<InputTensorHookFunc> input_hooks_;
  std::vector<OutputTensorHookFunc> output_hooks_;
};

PD_INFER_DECL std::shared_ptr<Predictor> CreatePredictor(const Config& config);

// "version:" is that of the Paddle whose API this follows; "commit:" names Skiff's own.
PD_INFER_DECL std::string GetVersion();
PD_INFER_DECL int GetNumBytesOfDataType(DataType type);
// Paddle's flags for inference are accepted, and have no effect. Any other name throws.
PD_INFER_DECL std::string UpdateDllFlag(const char* name, const char* value);
// Writes a copy of the model that runs in the lower precision, on any device. Skiff itself chooses
// which steps stay in fp32, so the lists have no effect, and a black list prints a warning.
PD_INFER_DECL void ConvertToMixedPrecision(const std::string& model_file,
                                           const std::string& params_file,
                                           const std::string& mixed_model_file,
                                           const std::string& mixed_params_file,
                                           PrecisionType mixed_precision, PlaceType backend,
                                           bool keep_io_types = true,
                                           const std::unordered_set<std::string>& black_list = {},
                                           const std::unordered_set<std::string>& white_list = {});
// These return zeros, since there is no TensorRT.
inline std::tuple<int, int, int> GetTrtCompileVersion() { return std::make_tuple(0, 0, 0); }
inline std::tuple<int, int, int> GetTrtRuntimeVersion() { return GetTrtCompileVersion(); }

namespace services {

// A pool holds a predictor and its clones. It does no locking: give each thread its own index.
class PD_INFER_DECL PredictorPool {
 public:
  explicit PredictorPool(const Config& config, size_t size = 1);
  PredictorPool(const PredictorPool&) = delete;
  PredictorPool& operator=(const PredictorPool&) = delete;

  Predictor* Retrieve(size_t index);
  // This is Paddle 2's spelling.
  Predictor* Retrive(size_t index) { return Retrieve(index); }

 private:
  std::vector<std::unique_ptr<Predictor>> predictors_;
};

}  // namespace services

namespace experimental {

// Each call comes after the work that is on the given stream, and has ended when it returns. The
// predictor keeps its own stream.
class PD_INFER_DECL InternalUtils {
 public:
  static bool RunWithExternalStream(Predictor* predictor, cudaStream_t stream) {
    SyncStream(stream);
    return predictor->Run();
  }
  template <typename T>
  static void CopyFromCpuWithIoStream(Tensor* tensor, const T* data, cudaStream_t stream) {
    SyncStream(stream);
    tensor->CopyFromCpu(data);
  }
  template <typename T>
  static void CopyToCpuWithIoStream(Tensor* tensor, T* data, cudaStream_t stream) {
    SyncStream(stream);
    tensor->CopyToCpu(data);
  }
  static void SyncStream(cudaStream_t stream);
  static void SyncStream(Predictor* predictor) {
    if (void* stream = predictor->GetExecStream()) SyncStream(static_cast<cudaStream_t>(stream));
  }

  // These only tune TensorRT, and have no effect.
  static void UpdateConfigInterleaved(Config*, bool) {}
  static void SetTransformerPosid(Config*, const std::string&) {}
  static void SetTransformerMaskid(Config*, const std::string&) {}
  static void DisableTensorRtHalfOps(Config*, const std::unordered_set<std::string>&) {}
};

}  // namespace experimental
}  // namespace paddle_infer

namespace paddle {
// Argument-dependent lookup searches Config's namespace, so the function is visible here too.
using paddle_infer::CreatePredictor;  // NOLINT(misc-unused-using-decls)

// These are the names of Paddle 1.
using paddle_infer::UpdateDllFlag;  // NOLINT(misc-unused-using-decls)
inline std::string get_version() { return paddle_infer::GetVersion(); }
inline int PaddleDtypeSize(PaddleDType type) { return paddle_infer::GetNumBytesOfDataType(type); }
}  // namespace paddle

// The Paddle-Lite API, on Skiff. Valid as C++11. Where Lite aborts, this throws std::runtime_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "paddle_place.h"

namespace paddle_infer {
class Tensor;
}

namespace skiff {
class Model;
struct Options;
}  // namespace skiff

namespace paddle {
namespace lite_api {

using shape_t = std::vector<int64_t>;
using lod_t = std::vector<std::vector<uint64_t>>;

// A tensor is a live view of a predictor's input or output. As in Lite, a scalar has the shape [1].
class LITE_API Tensor {
 public:
  explicit Tensor(std::shared_ptr<paddle_infer::Tensor> handle);

  shape_t shape() const;
  PrecisionType precision() const;
  TargetType target() const { return TargetType::kHost; }
  bool IsInitialized() const;

  // Call this before giving an input its elements.
  void Resize(const shape_t& shape);
  template <typename T>
  T* mutable_data(TargetType = TargetType::kHost) const {
    return static_cast<T*>(MutableData(PrecisionOf(static_cast<T*>(nullptr))));
  }
  template <typename T, TargetType = TargetType::kHost>
  void CopyFromCpu(const T* data) {
    CopyIn(PrecisionOf(data), data);
  }
  // Nothing is copied. The elements must be of the model's type, and SetPrecision accepts no other.
  void ShareExternalMemory(void* data, size_t bytes, TargetType target);
  void SetPrecision(PrecisionType precision);

  // These throw unless T is the element type.
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(Data(PrecisionOf(static_cast<T*>(nullptr))));
  }
  template <typename T>
  void CopyToCpu(T* data) const {
    CopyOut(PrecisionOf(data), data);
  }

  lod_t lod() const;
  void SetLoD(const lod_t& lod);

 private:
  void* MutableData(PrecisionType precision) const;
  const void* Data(PrecisionType precision) const;
  void CopyIn(PrecisionType precision, const void* data);
  void CopyOut(PrecisionType precision, void* data) const;

  std::shared_ptr<paddle_infer::Tensor> handle_;
  bool is_scalar_;
};

class LITE_API ConfigBase {
 public:
  void set_model_dir(const std::string& folder) { model_dir_ = folder; }
  const std::string& model_dir() const { return model_dir_; }
  void set_threads(int threads) { threads_ = threads; }
  void set_x86_math_num_threads(int threads) { threads_ = threads; }
  int threads() const { return threads_; }
  // HIGH binds a run to the big cores, LOW to the little ones, and FULL to the fastest.
  void set_power_mode(PowerMode mode) { power_mode_ = mode; }
  PowerMode power_mode() const { return power_mode_; }

  // The places are an order of preference, like skiff::Options::places. kHost, kX86, kARM and kAny
  // all mean this machine's CPU. kFP16 on a device's first place means half precision there. In
  // Lite only CxxConfig has this, since a .nb file is made for one device.
  void set_valid_places(const std::vector<Place>& places) { places_ = places; }
  const std::vector<Place>& valid_places() const { return places_; }

  // Any value but CL_PRECISION_AUTO overrides the precision of the OpenCL place.
  void set_opencl_precision(CLPrecisionType precision = CL_PRECISION_AUTO) {
    opencl_precision_ = precision;
  }
  // Skiff names the files in the folder itself.
  void set_opencl_binary_path_name(const std::string& folder, const std::string&) {
    opencl_folder_ = folder;
  }
  // This has no effect, since Skiff does no tuning.
  void set_opencl_tune(CLTuneMode = CL_TUNE_NONE, const std::string& = "", const std::string& = "",
                       size_t = 4) {}

  // The place kNNAdapter is Skiff's NPU module, whatever devices these name. They have no effect
  // but on their getters.
  using ShapeRanges = std::map<std::string, std::vector<shape_t>>;
  using CacheBuffers = std::map<std::string, std::vector<char>>;
  using ContextCallback = int (*)(int event, void* user_data);
  void set_nnadapter_device_names(const std::vector<std::string>& names) {
    nnadapter_.devices = names;
  }
  const std::vector<std::string>& nnadapter_device_names() const { return nnadapter_.devices; }
  void set_nnadapter_context_properties(const std::string& text) { nnadapter_.properties = text; }
  const std::string& nnadapter_context_properties() const { return nnadapter_.properties; }
  void set_nnadapter_context_callback(ContextCallback callback) { nnadapter_.callback = callback; }
  ContextCallback nnadapter_context_callback() const { return nnadapter_.callback; }
  void set_nnadapter_model_cache_dir(const std::string& folder) {
    nnadapter_.cache_folder = folder;
  }
  const std::string& nnadapter_model_cache_dir() const { return nnadapter_.cache_folder; }
  void set_nnadapter_model_cache_buffers(const std::string& token, const std::vector<char>& bytes) {
    nnadapter_.cache_buffers[token] = bytes;
  }
  const CacheBuffers& nnadapter_model_cache_buffers() const { return nnadapter_.cache_buffers; }
  void set_nnadapter_dynamic_shape_info(const ShapeRanges& shapes) { nnadapter_.shapes = shapes; }
  const ShapeRanges& nnadapter_dynamic_shape_info() const { return nnadapter_.shapes; }
  // This is true only of "intel_openvino", and only if the NPU module finds a device.
  bool check_nnadapter_device_name(const std::string& name) const;

 protected:
  friend class PaddlePredictor;

  void ChooseDevices(skiff::Options& options) const;

  std::string model_dir_;
  // These are paths, or the files' bytes if `from_memory_` is set.
  std::string program_;
  std::string weights_;
  bool from_memory_ = false;
  int threads_ = 1;
  PowerMode power_mode_ = LITE_POWER_NO_BIND;
  std::vector<Place> places_;
  CLPrecisionType opencl_precision_ = CL_PRECISION_AUTO;
  std::string opencl_folder_;

  struct NnAdapter {
    std::vector<std::string> devices;
    std::string properties;
    ContextCallback callback = nullptr;
    std::string cache_folder;
    CacheBuffers cache_buffers;
    ShapeRanges shapes;
  };
  NnAdapter nnadapter_;
};

class MobileConfig : public ConfigBase {
 public:
  void set_model_from_file(const std::string& path) {
    program_ = path;
    from_memory_ = false;
  }
  void set_model_from_buffer(const std::string& bytes) {
    program_ = bytes;
    from_memory_ = true;
  }
  void set_model_from_buffer(const char* bytes, size_t size) {
    set_model_from_buffer(std::string(bytes, size));
  }
};

class CxxConfig : public ConfigBase {
 public:
  void set_model_file(const std::string& path) { program_ = path; }
  void set_param_file(const std::string& path) { weights_ = path; }
  void set_model_buffer(const char* program, size_t program_size, const char* weights,
                        size_t weights_size) {
    program_.assign(program, program_size);
    weights_.assign(weights, weights_size);
    from_memory_ = true;
  }

  // Skiff decides by itself what the NPU takes, so these too have no effect but on their getters.
  void set_nnadapter_subgraph_partition_config_path(const std::string& path) {
    partition_path_ = path;
  }
  const std::string& nnadapter_subgraph_partition_config_path() const { return partition_path_; }
  void set_nnadapter_subgraph_partition_config_buffer(const std::string& text) {
    partition_buffer_ = text;
  }
  const std::string& nnadapter_subgraph_partition_config_buffer() const {
    return partition_buffer_;
  }
  void set_nnadapter_mixed_precision_quantization_config_path(const std::string& path) {
    quantization_path_ = path;
  }
  const std::string& nnadapter_mixed_precision_quantization_config_path() const {
    return quantization_path_;
  }
  void set_nnadapter_mixed_precision_quantization_config_buffer(const std::string& text) {
    quantization_buffer_ = text;
  }
  const std::string& nnadapter_mixed_precision_quantization_config_buffer() const {
    return quantization_buffer_;
  }

 private:
  std::string partition_path_;
  std::string partition_buffer_;
  std::string quantization_path_;
  std::string quantization_buffer_;
};

// Serves one thread at a time. Give each thread a Clone.
class LITE_API PaddlePredictor {
 public:
  explicit PaddlePredictor(const ConfigBase& config);
  ~PaddlePredictor();

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  std::unique_ptr<Tensor> GetInput(int position);
  std::unique_ptr<Tensor> GetInputByName(const std::string& name);
  std::unique_ptr<const Tensor> GetOutput(int position) const;
  // Operators are fused and weights packed, so only inputs and outputs can be named.
  std::unique_ptr<const Tensor> GetTensor(const std::string& name) const;
  std::unique_ptr<Tensor> GetMutableTensor(const std::string& name) { return GetInputByName(name); }
  std::vector<std::string> GetParamNames() const { return {}; }

  void Run();
  std::shared_ptr<PaddlePredictor> Clone() const;
  bool TryShrinkMemory();
  std::string GetVersion() const;

  // Writes path/model and path/params, or path.nb. The operators stay as they were loaded, since
  // Skiff optimises while loading. A failure leaves earlier files whole.
  void SaveOptimizedModel(const std::string& path, LiteModelType type = LiteModelType::kProtobuf,
                          bool record_info = false) const;

  // Gives access to the native API, which tells where each step runs. Lite lacks this.
  const skiff::Model& native_model() const;

 private:
  struct Impl;
  explicit PaddlePredictor(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

template <typename ConfigT>
std::shared_ptr<PaddlePredictor> CreatePaddlePredictor(const ConfigT& config) {
  return std::make_shared<PaddlePredictor>(config);
}

// `fp16` makes no difference, since Skiff only stores in half precision, which every device can do.
LITE_API bool IsOpenCLBackendValid(bool fp16 = false);

}  // namespace lite_api
}  // namespace paddle

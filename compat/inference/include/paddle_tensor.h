// paddle_infer::Tensor, a handle to a predictor's input or output; and paddle::Tensor, an array.
// Valid as C++11.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "paddle_float16.h"
#include "paddle_infer_declare.h"

namespace skiff {
class Model;
struct Options;
class Tensor;
}  // namespace skiff

using cudaStream_t = struct CUstream_st*;

namespace paddle_infer {

enum DataType { FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 };
enum class PlaceType { kUNK = -1, kCPU, kGPU, kXPU, kNPU, kIPU, kCUSTOM };
enum class DataLayout { kUNK = -1, kAny, kNHWC, kNCHW };

using Strings = std::vector<std::string>;
using CallbackFunc = void (*)(void*);

namespace detail {

struct Slot;
class Slots;

constexpr DataType TypeOf(const float*) { return FLOAT32; }
constexpr DataType TypeOf(const int64_t*) { return INT64; }
constexpr DataType TypeOf(const int32_t*) { return INT32; }
constexpr DataType TypeOf(const uint8_t*) { return UINT8; }
constexpr DataType TypeOf(const int8_t*) { return INT8; }
constexpr DataType TypeOf(const phi::dtype::float16*) { return FLOAT16; }
constexpr DataType TypeOf(const bool*) { return BOOL; }
constexpr DataType TypeOf(const double*) { return FLOAT64; }
constexpr DataType TypeOf(const phi::dtype::bfloat16*) { return BFLOAT16; }
template <typename T>
constexpr DataType TypeOf() {
  return TypeOf(static_cast<const T*>(nullptr));
}

}  // namespace detail

// A handle is a live view: an output's may be taken before any run, and shows the latest result. An
// input stays set from run to run. Until there are elements, shape() and type() are as declared.
class PD_INFER_DECL Tensor {
 public:
  const std::string& name() const;
  std::vector<int> shape() const;
  DataType type() const;
  PlaceType place() const;

  // Call this before CopyFromCpu or mutable_data.
  void Reshape(const std::vector<int>& shape);
  template <typename T>
  void CopyFromCpu(const T* data) {
    CopyFromCpu(detail::TypeOf<T>(), data);
  }
  template <typename T>
  T* mutable_data(PlaceType place) {
    return static_cast<T*>(mutable_data(detail::TypeOf<T>(), place));
  }
  // The memory must outlive every later run. Runs read an input's in place, and fill an output's.
  template <typename T>
  void ShareExternalData(const T* data, const std::vector<int>& shape, PlaceType place,
                         DataLayout layout = DataLayout::kNCHW) {
    ShareExternalData(detail::TypeOf<T>(), data, shape, place, layout);
  }

  // These throw unless T is the element type.
  template <typename T>
  void CopyToCpu(T* data) const {
    CopyToCpu(detail::TypeOf<T>(), data);
  }
  // The pointer is valid until the next run. `size` counts elements.
  template <typename T>
  T* data(PlaceType* place, int* size) const {
    return static_cast<T*>(data(detail::TypeOf<T>(), place, size));
  }
  // Both have finished when they return.
  template <typename T>
  void CopyToCpuAsync(T* data, void* /*stream*/) const {
    CopyToCpu(data);
  }
  template <typename T>
  void CopyToCpuAsync(T* data, CallbackFunc done, void* argument) const {
    CopyToCpu(data);
    done(argument);
  }

  // Each level lists the rows at which its sequences start, and then the end of the last one.
  void SetLoD(const std::vector<std::vector<size_t>>& offsets);
  std::vector<std::vector<size_t>> lod() const;

  // Skiff has no tensors of strings: these throw.
  void ReshapeStrings(size_t size);
  void CopyStringsFromCpu(const Strings* data);

  // These take the element type as a value, for language bindings. Paddle lacks them.
  bool has_data() const;
  void CopyFromCpu(DataType type, const void* data);
  void* mutable_data(DataType type, PlaceType place);
  void ShareExternalData(DataType type, const void* data, const std::vector<int>& shape,
                         PlaceType place, DataLayout layout);
  void CopyToCpu(DataType type, void* data) const;
  void* data(DataType type, PlaceType* place, int* size) const;
  // Keeps other threads out of the predictor, so that several calls are one step. Throws if one is
  // inside. Paddle lacks this.
  std::unique_lock<std::recursive_mutex> Lock() const;

 private:
  friend class Predictor;
  Tensor(std::shared_ptr<detail::Slots> slots, detail::Slot& slot);

  // It is shared so that a handle may outlive its predictor.
  std::shared_ptr<detail::Slots> slots_;
  detail::Slot* slot_;
};

}  // namespace paddle_infer

namespace paddle {

using DataType = paddle_infer::DataType;
using PaddleDType = paddle_infer::DataType;
using PaddlePlace = paddle_infer::PlaceType;
using PlaceType = paddle_infer::PlaceType;
using PaddleDataLayout = paddle_infer::DataLayout;

using phi::dtype::bfloat16;
using phi::dtype::float16;
namespace platform {
using phi::dtype::bfloat16;
using phi::dtype::float16;
}  // namespace platform

enum class AllocationType { UNDEFINED, CPU, GPU };

class PD_INFER_DECL Place {
 public:
  Place() = default;
  Place(AllocationType type, int device) : gpu_(type == AllocationType::GPU ? device : -1) {}
  // kGPU is the device of the custom operator that is running, and else the first.
  Place(PlaceType type);  // NOLINT(google-explicit-constructor)

  AllocationType GetType() const { return gpu_ < 0 ? AllocationType::CPU : AllocationType::GPU; }
  int GetDeviceId() const { return gpu_ < 0 ? 0 : gpu_; }
  friend bool operator==(const Place& a, const Place& b) { return a.gpu_ == b.gpu_; }
  friend bool operator!=(const Place& a, const Place& b) { return !(a == b); }

 private:
  int gpu_ = -1;
};

class CPUPlace : public Place {};

class GPUPlace : public Place {
 public:
  GPUPlace() : Place(PlaceType::kGPU) {}
  explicit GPUPlace(int device) : Place(AllocationType::GPU, device) {}
};

// Predictor::Run(inputs, outputs), the hooks and custom operators exchange these. Copies share
// their elements.
class PD_INFER_DECL Tensor {
 public:
  Tensor() = default;
  // `is_borrowed` says that `native` does not own its memory.
  explicit Tensor(const skiff::Tensor& native, bool is_borrowed = false);
  const skiff::Tensor& native() const;
  bool is_borrowed() const { return is_borrowed_; }

  const std::string& name() const { return name_; }
  void set_name(const std::string& name) { name_ = name; }
  bool initialized() const { return native_ != nullptr; }
  bool is_initialized() const { return initialized(); }
  bool defined() const { return initialized(); }
  std::vector<int64_t> shape() const;
  std::vector<int64_t> dims() const { return shape(); }
  int64_t numel() const;
  int64_t size() const { return numel(); }
  DataType dtype() const;
  DataType type() const { return dtype(); }
  Place place() const;
  bool is_gpu() const { return place().GetType() == AllocationType::GPU; }
  bool is_cpu() const { return !is_gpu(); }
  // The stream of the custom operator that is running, and else the default one.
  cudaStream_t stream() const;

  void* data() const;
  // Throws unless T is the element type.
  template <typename T>
  T* data() const {
    return static_cast<T*>(data(paddle_infer::detail::TypeOf<T>()));
  }

  // The rows from `begin` up to `end`, in the same memory.
  Tensor slice(int64_t begin, int64_t end) const;
  // These have ended when they return.
  Tensor copy_to(const Place& place, bool blocking = true) const;
  template <typename T>
  Tensor copy_to(const Place& place) const {
    return copy_to(place);
  }
  Tensor cast(DataType type) const;

  // Before Paddle 2.3, an operator gave a result its shape, and then its type by mutable_data.
  explicit Tensor(const Place& place, const std::vector<int64_t>& shape = {0});
  void reshape(const std::vector<int64_t>& shape);
  template <typename T>
  T* mutable_data(const Place& place) {
    return static_cast<T*>(mutable_data(paddle_infer::detail::TypeOf<T>(), place));
  }
  template <typename T>
  T* mutable_data() {
    return mutable_data<T>(place());
  }

 private:
  void* data(DataType type) const;
  void* mutable_data(DataType type, const Place& place);

  std::shared_ptr<skiff::Tensor> native_;
  bool is_borrowed_ = false;
  std::string name_;
};

// Allocates a tensor, and leaves its elements unset.
PD_INFER_DECL Tensor empty(const std::vector<int64_t>& shape, DataType type = DataType::FLOAT32,
                           const Place& place = Place());
// Refers to the caller's memory, which must outlive every use.
PD_INFER_DECL Tensor from_blob(void* data, const std::vector<int64_t>& shape, DataType type);

}  // namespace paddle

namespace paddle_infer {

// A hook gets an operator's type, a tensor's name and the tensor, which is valid during the call.
using OutputTensorHookFunc =
    std::function<void(const std::string&, const std::string&, const paddle::Tensor&)>;
using InputTensorHookFunc = OutputTensorHookFunc;

}  // namespace paddle_infer

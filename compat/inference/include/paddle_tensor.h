// paddle_infer::Tensor, a handle to a predictor's input or output; and paddle::Tensor, an array.
// Valid as C++11.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "paddle_infer_declare.h"

namespace skiff {
class Model;
struct Options;
class Tensor;
}  // namespace skiff

// These only hold the bits. They have no arithmetic.
namespace phi {
namespace dtype {
struct float16 {
  uint16_t x;
};
struct bfloat16 {
  uint16_t x;
};
}  // namespace dtype
}  // namespace phi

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
  // Nothing is copied, so the memory must outlive every run that reads it.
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

namespace platform {
using phi::dtype::bfloat16;
using phi::dtype::float16;
}  // namespace platform

// Predictor::Run(inputs, outputs) and the hooks exchange these. Copies share their elements.
class PD_INFER_DECL Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const skiff::Tensor& native);
  const skiff::Tensor& native() const;

  const std::string& name() const { return name_; }
  void set_name(const std::string& name) { name_ = name; }
  bool initialized() const { return native_ != nullptr; }
  std::vector<int64_t> shape() const;
  int64_t numel() const;
  int64_t size() const { return numel(); }
  DataType dtype() const;
  DataType type() const { return dtype(); }
  // Throws unless T is the element type.
  template <typename T>
  T* data() const {
    return static_cast<T*>(data(paddle_infer::detail::TypeOf<T>()));
  }

 private:
  void* data(DataType type) const;

  std::shared_ptr<skiff::Tensor> native_;
  std::string name_;
};

// Allocates a tensor, and leaves its elements unset.
PD_INFER_DECL Tensor empty(const std::vector<int64_t>& shape, DataType type = DataType::FLOAT32);
// Refers to the caller's memory, which must outlive every use.
PD_INFER_DECL Tensor from_blob(void* data, const std::vector<int64_t>& shape, DataType type);

}  // namespace paddle

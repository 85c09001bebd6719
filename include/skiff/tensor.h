// The arrays that a model takes and gives, in host or GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "skiff/export.h"

namespace skiff {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kUInt8,
  kBool,
};

SKIFF_API size_t SizeOf(DType dtype);
// The name as NumPy spells it, such as "float32".
SKIFF_API std::string_view NameOf(DType dtype);

template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>)
    return DType::kFloat32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::kFloat64;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::kInt64;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::kInt32;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::kInt16;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::kInt8;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::kUInt8;
  else {
    static_assert(std::is_same_v<T, bool>, "not an element type");
    return DType::kBool;
  }
}

// A dense row-major array. Copies share their elements; Clone makes new ones.
class SKIFF_API Tensor {
 public:
  Tensor() = default;
  // Allocates, and leaves the elements unset.
  Tensor(DType dtype, const std::vector<int64_t>& shape);

  // Refers to the caller's memory, which must outlive every use. Skiff never writes to an input.
  static Tensor Borrow(DType dtype, const std::vector<int64_t>& shape, const void* data);
  template <typename T>
  static Tensor Borrow(const std::vector<int64_t>& shape, const T* data) {
    return Borrow(DTypeOf<T>(), shape, data);
  }

  // Refers to the caller's GPU memory. Work on it that is not on the session's stream, or on the
  // default stream, must have ended before a run.
  static Tensor BorrowOnGpu(DType dtype, const std::vector<int64_t>& shape, const void* data,
                            int gpu = 0);

  // False for a default-constructed tensor.
  bool defined() const { return defined_; }
  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * SizeOf(dtype_); }

  // For a tensor on a GPU, raw and data give addresses in that GPU's memory.
  bool on_gpu() const { return gpu_ >= 0; }
  int gpu() const { return gpu_; }

  void* raw() { return data_.get(); }
  const void* raw() const { return data_.get(); }
  // These throw unless T is the element type.
  template <typename T>
  T* data() {
    ExpectType(DTypeOf<T>());
    return static_cast<T*>(raw());
  }
  template <typename T>
  const T* data() const {
    ExpectType(DTypeOf<T>());
    return static_cast<const T*>(raw());
  }

  // Paddle's LoD, which splits the first axis into sequences: for each level, where each sequence
  // starts, and then the end. {{0, 2, 5}} is two sequences, of 2 and 3 rows. Most tensors have
  // none.
  const std::vector<std::vector<int64_t>>& lod() const { return lod_; }
  void set_lod(const std::vector<std::vector<int64_t>>& levels) { lod_ = levels; }

  // Takes a new type and shape, with the elements unset and no LoD. The memory is reused if it is
  // large enough and is neither borrowed nor shared with another tensor.
  void Reset(DType dtype, const std::vector<int64_t>& shape);
  void ResetOnGpu(DType dtype, const std::vector<int64_t>& shape, int gpu = 0);
  // Returns a tensor of another shape that shares these elements.
  Tensor Reshaped(const std::vector<int64_t>& shape) const;
  Tensor Clone() const;
  // These return the tensor itself if it is there already, and otherwise a copy.
  Tensor ToHost() const;
  Tensor ToGpu(int gpu = 0) const;
  // Copies the elements to host memory, wherever they are.
  void CopyTo(void* memory) const;
  // Overwrites the elements, wherever they are, with those in host memory.
  void CopyFrom(const void* memory);

 private:
  void ExpectType(DType dtype) const;
  void ResetIn(DType dtype, const std::vector<int64_t>& shape, int gpu,
               std::shared_ptr<void> (*allocate)(int gpu, size_t bytes));

  std::shared_ptr<void> data_;
  std::vector<int64_t> shape_;
  std::vector<std::vector<int64_t>> lod_;
  int64_t size_ = 0;
  size_t capacity_ = 0;  // Zero for borrowed memory.
  int gpu_ = -1;
  DType dtype_ = DType::kFloat32;
  bool defined_ = false;
};

}  // namespace skiff

#include "skiff/tensor.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/integer.h"
#include "base/limits.h"
#include "base/memory.h"

namespace skiff {
namespace {

struct TypeFacts {
  std::string_view name;
  size_t size;
};

// The rows are in the order of DType.
constexpr std::array<TypeFacts, 10> kTypes = {{{"float32", 4},
                                               {"float64", 8},
                                               {"float16", 2},
                                               {"bfloat16", 2},
                                               {"int64", 8},
                                               {"int32", 4},
                                               {"int16", 2},
                                               {"int8", 1},
                                               {"uint8", 1},
                                               {"bool", 1}}};

int64_t CountElements(const Ints& shape) {
  const int64_t cells = CountCells(shape);
  if (std::ranges::count(shape, 0) == 0) return cells;
  CheckRoomToVisit(shape);
  return 0;
}

// A tensor that was once huge must not hold that memory for ever. The margins are wide, so that
// ordinary changes of shape keep their block.
bool IsOversized(size_t capacity, size_t bytes) {
  constexpr size_t kHarmless = size_t{32} << 20;
  return capacity > kHarmless && capacity - kHarmless > WithRoomToGrow(2 * bytes);
}

}  // namespace

size_t SizeOf(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)).size; }
std::string_view NameOf(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)).name; }

Tensor::Tensor(DType dtype, const Ints& shape) { Reset(dtype, shape); }

Tensor Tensor::Borrow(DType dtype, const Ints& shape, const void* data) {
  Tensor tensor;
  tensor.size_ = CountElements(shape);
  Check(data != nullptr || tensor.size_ == 0, "a tensor's data is a null pointer");
  tensor.data_ = std::shared_ptr<void>(std::shared_ptr<void>(), const_cast<void*>(data));
  tensor.shape_ = shape;
  tensor.dtype_ = dtype;
  tensor.defined_ = true;
  return tensor;
}

void Tensor::Reset(DType dtype, const Ints& shape) {
  ResetIn(dtype, shape, -1, [](int, size_t bytes) { return Allocate(bytes); });
}

void Tensor::ResetIn(DType dtype, const Ints& shape, int gpu,
                     std::shared_ptr<void> (*allocate)(int gpu, size_t bytes)) {
  const int64_t size = CountElements(shape);
  const size_t bytes = CheckedMultiply(size, SizeOf(dtype));
  NoteBlock(bytes);
  const bool is_oversized = gpu < 0 && IsOversized(capacity_, bytes);
  if (data_.use_count() != 1 || bytes > capacity_ || gpu != gpu_ || is_oversized) {
    const bool is_outgrown = data_.use_count() == 1 && gpu == gpu_ && !is_oversized;
    const size_t roomy = gpu < 0 ? WithRoomToGrow(bytes) : WithRoomToGrowOnGpu(bytes);
    const size_t capacity = is_outgrown && !IsMemoryLimited() ? roomy : bytes;
    // Let go first, so that both blocks are never held at once.
    data_.reset();
    size_ = 0;
    defined_ = false;
    data_ = allocate(gpu, capacity);
    gpu_ = gpu;
    capacity_ = capacity;
  }
  shape_ = shape;
  lod_.clear();
  size_ = size;
  dtype_ = dtype;
  defined_ = true;
}

Tensor Tensor::Reshaped(const Ints& shape) const {
  if (CountElements(shape) != size_) {
    Fail("cannot reshape {} to {}", ToString(shape_), ToString(shape));
  }
  Tensor tensor = *this;
  tensor.shape_ = shape;
  return tensor;
}

void Tensor::ExpectType(DType dtype) const {
  if (dtype != dtype_) Fail("the tensor holds {}, not {}", NameOf(dtype_), NameOf(dtype));
}

}  // namespace skiff

// How a task finds its tensors. Addresses are looked up at each call, so a task that is bound to a
// shape survives a new input buffer, a moved arena, and running inside a band.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/kernels/table.h"
#include "base/integer.h"
#include "base/strided.h"
#include "skiff/tensor.h"

namespace skiff::cpu {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  // Returns one of `parts` nearly equal pieces, cut at multiples of `unit` from the beginning.
  Range Part(int64_t part, int64_t parts, int64_t unit = 1) const {
    const auto cut = [&](int64_t i) {
      return std::min(end, begin + CeilDiv(CeilDiv(size(), unit) * i, parts) * unit);
    };
    return {cut(part), cut(part + 1)};
  }
};

// Where a storage lies during a run.
struct Memory {
  std::byte* data = nullptr;
  // If not zero, the storage is an image of which only this many rows exist, in a ring (bands.h).
  int64_t ring_rows = 0;
};

// What one thread works with: the address of each storage, and its own scratch memory.
struct ThreadContext {
  const Memory* storages = nullptr;
  std::byte* scratch = nullptr;
  float* shared = nullptr;  // See Task::shared_bytes.

  float* ScratchAt(int64_t offset) const { return reinterpret_cast<float*>(scratch + offset); }
};

// A runtime::View whose symbolic extents have been replaced by numbers.
struct Operand {
  int storage = 0;
  int64_t offset = 0;
  DType dtype = DType::kFloat32;
  Ints shape;
  Ints strides;  // Zero along axes of extent 1.
  // The threads that wrote an input cut its columns into this many shares, and its rows among the
  // threads of each share. A task that cuts it likewise finds it in each core's own cache.
  int64_t column_shares = 1;

  std::byte* Bytes(const ThreadContext& context) const {
    return context.storages[storage].data + offset * SizeOf(dtype);
  }
  float* Floats(const ThreadContext& context) const {
    return reinterpret_cast<float*>(context.storages[storage].data) + offset;
  }
  // Returns a row of a rank-4 operand with any strides. Rows are numbered through the whole batch.
  float* ImageRow(const ThreadContext& context, int64_t row) const {
    const int64_t ring = context.storages[storage].ring_rows;
    return Floats(context) + (ring != 0
                                  ? row % ring * strides[1]
                                  : row / shape[1] * strides[0] + row % shape[1] * strides[1]);
  }
  // Whether a layer's operand is stored as int8 (int8/storage.h).
  bool holds_int8() const { return SizeOf(dtype) == 1; }
  // Whether it is stored as bf16 (bf16_storage.h).
  bool holds_bf16() const { return dtype == DType::kBFloat16; }
  // The size of a row of a layer's operand, in 32-bit words.
  int64_t row_words() const { return CeilDiv(columns() * static_cast<int64_t>(SizeOf(dtype)), 4); }
  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const {
    return Volume(std::span(shape).first(shape.empty() ? 0 : shape.size() - 1));
  }
};

// A float32 operand as a list of rows along its last axis, broadcast to the leading axes of
// `shape`.
class Rows {
 public:
  // `count` rows that are pitch() apart.
  struct Run {
    float* data;
    int64_t count;
  };

  Rows() = default;
  explicit Rows(const Operand& operand) : Rows(operand, operand.shape) {}
  Rows(const Operand& operand, const Ints& shape);

  int64_t pitch() const { return loops_.row().strides[0]; }
  bool IsRing(const ThreadContext& context) const {
    return context.storages[storage_].ring_rows != 0;
  }
  bool is_scalar() const { return is_scalar_; }
  bool is_bf16() const { return is_bf16_; }
  // Where a column lies in its row, in 32-bit words.
  int64_t WordOf(int64_t column) const { return is_bf16_ ? column / 2 : column; }

  Run At(const ThreadContext& context, int64_t row) const {
    const Memory& memory = context.storages[storage_];
    float* data = reinterpret_cast<float*>(memory.data) + offset_;
    int64_t length = loops_.row().extent;
    if (memory.ring_rows != 0) {
      length = memory.ring_rows * image_width_;
      row %= length;
    } else if (row >= length) {
      int64_t outer = row / length;
      row %= length;
      for (auto axis = loops_.outer().rbegin(); axis != loops_.outer().rend(); ++axis) {
        data += outer % axis->extent * axis->strides[0];
        outer /= axis->extent;
      }
    }
    return {data + row * pitch(), length - row};
  }

 private:
  int storage_ = 0;
  int64_t offset_ = 0;
  int64_t image_width_ = 0;
  bool is_scalar_ = false;  // Its last axis has extent 1.
  bool is_bf16_ = false;
  StridedLoops<1> loops_;
};

}  // namespace skiff::cpu

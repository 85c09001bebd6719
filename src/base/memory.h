// Aligned host memory that counts against the memory limit in force.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

namespace skiff {

// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

// Aligned memory. Blocks from 2 MB up come from the system as zeros, in huge pages, and go straight
// back to it, so changing shapes leave no holes in the heap. Smaller ones are unset. Throws Error
// when memory runs out.
std::shared_ptr<void> Allocate(size_t bytes);

// How much to ask for when a block has been outgrown and will likely be again. Each move makes the
// system clear all the pages anew, while those that are never touched cost nothing.
constexpr size_t WithRoomToGrow(size_t bytes) {
  return bytes + std::min<size_t>(3 * bytes, 256 << 20);
}

// The same for a GPU's memory, which is taken even if it is never touched, and so gets less room.
constexpr size_t WithRoomToGrowOnGpu(size_t bytes) {
  return bytes + std::min<size_t>(bytes, 64 << 20);
}

// Working memory that grows to the largest size asked of it. Growing loses the contents.
class Buffer {
 public:
  std::byte* Reserve(size_t bytes);
  // Returns the most bytes that were in use.
  size_t Release();

  std::byte* data() const { return static_cast<std::byte*>(data_.get()); }

 private:
  std::shared_ptr<void> data_;
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace skiff

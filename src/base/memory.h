#pragma once

#include <cstddef>
#include <memory>

namespace skiff {

// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

// Aligned, unset memory. Large blocks come from the system in huge pages and go straight back to
// it, so changing shapes leave no holes in the heap. Throws Error when memory runs out.
std::shared_ptr<void> Allocate(size_t bytes);

// Working memory that grows to the largest size asked of it. Growing loses the contents.
class Buffer {
 public:
  std::byte* Reserve(size_t bytes);
  // Returns how many bytes it held.
  size_t Release();

  std::byte* data() const { return static_cast<std::byte*>(data_.get()); }
  size_t capacity() const { return capacity_; }

 private:
  std::shared_ptr<void> data_;
  size_t capacity_ = 0;
};

}  // namespace skiff

#include "base/memory.h"

#include <cstdint>
#include <cstdlib>
#include <utility>

#include "base/check.h"
#include "base/integer.h"
#include "base/limits.h"
#include "base/os/memory.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace skiff {
namespace {

constexpr size_t kLargestBlock = size_t{1} << 46;

[[noreturn]] void OutOfMemory(size_t bytes) {
  Fail("out of memory: could not allocate {} MB", bytes >> 20);
}

std::shared_ptr<void> Map(size_t bytes, const std::shared_ptr<void>& charge) {
  std::shared_ptr<void> pages = os::MapPages(bytes);
  if (!pages) OutOfMemory(bytes);
  return {pages.get(), [pages, charge](void*) mutable { pages.reset(); }};
}

}  // namespace

std::shared_ptr<void> Allocate(size_t bytes) {
  const std::shared_ptr<void> charge = ChargeMemory(bytes);
  if (bytes > kLargestBlock) OutOfMemory(bytes);
  if (bytes >= os::kHugePage) return Map(bytes, charge);
  // aligned_alloc cannot reuse a freed block for one of the same size, so a series of weights would
  // leave a hole in the heap for each.
  const size_t length = RoundUp(bytes + 1, kAlignment) + kAlignment;
  void* block = std::malloc(length);
  if (block == nullptr) OutOfMemory(bytes);
  void* start = block;
  size_t space = length;
  std::align(kAlignment, bytes, start, space);
  ASAN_POISON_MEMORY_REGION(block, length);
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  return {start, [block, charge](void*) { std::free(block); }};
}

std::byte* Buffer::Reserve(size_t bytes) {
  NoteBlock(bytes);
  if (bytes > capacity_ || !data_) {
    const size_t capacity = Release() > 0 && !IsMemoryLimited() ? WithRoomToGrow(bytes) : bytes;
    data_ = Allocate(capacity);
    capacity_ = capacity;
  }
  used_ = std::max(used_, bytes);
  return data();
}

size_t Buffer::Release() {
  data_.reset();
  capacity_ = 0;
  return std::exchange(used_, 0);
}

}  // namespace skiff

// The time and the memory that a run may take. They belong to the calling thread, so that code at
// any depth honours them without being handed anything. With none in force, a check does nothing.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/stopwatch.h"

namespace skiff {

class Limits {
 public:
  // Zero is no limit.
  Limits(size_t bytes, double seconds);

  // Puts the limits in force on this thread, and starts the clock.
  class Scope {
   public:
    explicit Scope(Limits& limits);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Limits* outer_;
  };

  // Returns whether an allocation has hit the memory limit since the last call. If so, the count
  // starts again at zero, so that the caller can free its memory and try once more.
  bool ResetIfRefused();

 private:
  friend void CheckDeadline();
  friend bool IsMemoryLimited();
  friend void CheckRoomFor(size_t bytes);
  friend std::shared_ptr<void> ChargeMemory(size_t bytes);

  size_t bytes_;
  double seconds_;
  // A block may be freed by another thread, and after its session.
  std::shared_ptr<std::atomic<size_t>> used_;
  bool was_refused_ = false;
  Stopwatch stopwatch_;
};

// Throws Error once the time is up.
void CheckDeadline();

bool IsMemoryLimited();
// Throws Error if this many more bytes would pass the limit.
void CheckRoomFor(size_t bytes);
// Checks likewise, and counts the bytes as used for as long as the result lives.
std::shared_ptr<void> ChargeMemory(size_t bytes);

// The number of elements, but with an extent of 0 taken as 1: strides and outer loops are as large
// for an empty tensor as for a full one. Throws past 2^40, which keeps their arithmetic in 64 bits.
int64_t CountCells(std::span<const int64_t> shape);
// Checks the size of a tensor that is never stored whole, such as a broadcast one. Visiting it
// still costs time and tables of its rows, so it may have at most 16 elements for each byte that is
// left.
void CheckRoomToVisit(std::span<const int64_t> shape);

}  // namespace skiff

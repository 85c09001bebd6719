// The time and the memory that a run or a load may take. They belong to the calling thread, so that
// code at any depth honours them without being handed anything. With none in force, a check does
// nothing.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/stopwatch.h"

namespace skiff {

class Limits {
 public:
  // A run is timed by the wall clock. A load is timed by its thread's CPU time, so that a busy
  // machine or a slow disk cannot make it fail.
  enum class Of { kRun, kLoad };

  // Zero is no limit. If `should_stop` is empty, that of any outer scope applies.
  Limits(size_t bytes, double seconds, std::function<bool()> should_stop = {}, Of work = Of::kRun);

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

  // Stops the clock of the limits in force, for as long as it lives.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Limits* limits_;
    double start_ = 0;
  };

  // Returns whether an allocation has hit the memory limit since the last call. If so, the count
  // starts again at zero, so that the caller can free its memory and try once more.
  bool ResetIfRefused();
  // The most bytes that were asked of one block of memory, new or reused, in the last scope.
  size_t largest_block() const { return largest_block_; }

 private:
  friend void CheckDeadline();
  friend bool IsMemoryLimited();
  friend void CheckRoomFor(size_t bytes);
  friend std::shared_ptr<void> ChargeMemory(size_t bytes);
  friend void NoteBlock(size_t bytes);

  const char* subject() const { return work_ == Of::kRun ? "the run" : "loading"; }
  double Clock() const;
  void CheckTime() const;
  void Poll();

  size_t bytes_;
  double seconds_;
  std::function<bool()> own_should_stop_;
  Of work_;
  // A block may be freed by another thread, and after its session.
  std::shared_ptr<std::atomic<size_t>> used_;
  bool was_refused_ = false;
  Stopwatch stopwatch_;
  // These hold for the current scope.
  Limits* asker_ = nullptr;  // The innermost limits that have a `should_stop`.
  bool is_stopped_ = false;
  int pauses_ = 0;
  double deadline_ = 0;
  int64_t next_poll_ = 0;
  size_t largest_block_ = 0;
};

// Throws Error once the time is up, or the caller has asked to stop. All later calls throw too, so
// code that catches errors cannot carry on for long.
void CheckDeadline();

// Checks the deadline now and then, in a loop whose iterations are too short for a check each.
class DeadlineTicker {
 public:
  // A unit of work takes some nanoseconds.
  static constexpr int64_t kPeriod = 1 << 16;

  void Tick(int64_t work = 1) {
    left_ -= work;
    if (left_ > 0) return;
    left_ = kPeriod;
    CheckDeadline();
  }

 private:
  int64_t left_ = kPeriod;
};

// Records the need for a block of this size, for Limits::largest_block.
void NoteBlock(size_t bytes);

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

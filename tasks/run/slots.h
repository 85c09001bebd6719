// Shares cores, or a device's streams, among the calls in flight.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>

#include "skiff/pages.h"

namespace skiff::tasks {

// How often a thread that waits asks whether its call should stop.
inline constexpr std::chrono::milliseconds kPollInterval(50);

// One call of a user, through all its stages. Older calls are served first, so that few pages are
// half done at a time.
class Call {
 public:
  explicit Call(ShouldStop should_stop = {});

  uint64_t ticket() const { return ticket_; }
  // If the caller's function throws, that stops the call, and ThrowIfStopped passes it on.
  bool ShouldStopNow() const;
  void ThrowIfStopped() const;

 private:
  uint64_t ticket_;
  ShouldStop should_stop_;
  mutable std::once_flag stopping_;
  mutable std::exception_ptr error_;
  mutable std::atomic<bool> is_stopped_ = false;
};

// A counting semaphore that serves the oldest waiting call first.
class Slots {
 public:
  explicit Slots(int count) : count_(count), free_(count) {}

  class Held {
   public:
    // Waits for `count` slots. With `or_all`, it takes them all if nobody else has or wants one.
    Held(Slots& slots, const Call& call, int count, bool or_all);
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held();

    int count() const { return count_; }

   private:
    Slots& slots_;
    int count_;
  };

  int count() const { return count_; }
  // Whether the call would get that many without waiting.
  bool AreFree(const Call& call, int count) const;
  bool HasOlderWaiter(const Call& call) const;

 private:
  struct Waiter {
    int count;
    bool has_slots = false;
    std::condition_variable served = {};
  };

  void ServeWaiters();

  int count_;
  mutable std::mutex mutex_;
  int free_;
  std::multimap<uint64_t, Waiter*> waiting_;  // The keys are tickets.
};

}  // namespace skiff::tasks

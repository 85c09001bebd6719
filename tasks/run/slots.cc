#include "run/slots.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "errors.h"

namespace skiff::tasks {

Call::Call(ShouldStop should_stop) : should_stop_(std::move(should_stop)) {
  static std::atomic<uint64_t> next_ticket = 0;
  ticket_ = next_ticket++;
}

bool Call::ShouldStopNow() const {
  // The caller's function need not keep saying so, as when it consumes a signal.
  if (is_stopped_) return true;
  std::exception_ptr error;
  try {
    if (!should_stop_ || !should_stop_()) return false;
  } catch (const std::exception&) {
    error = std::current_exception();  // Unwinding from here would leave the call in its queues.
  }
  std::call_once(stopping_, [&] { error_ = error; });
  is_stopped_ = true;
  return true;
}

void Call::ThrowIfStopped() const {
  if (!ShouldStopNow()) return;
  if (error_) std::rethrow_exception(error_);
  Fail("the call was stopped");
}

Slots::Held::Held(Slots& slots, const Call& call, int count, bool or_all)
    : slots_(slots), count_(std::min(count, slots.count_)) {
  std::unique_lock lock(slots.mutex_);
  if (or_all && slots.free_ == slots.count_ && slots.waiting_.empty()) count_ = slots.count_;
  Waiter waiter = {count_};
  const auto place = slots.waiting_.emplace(call.ticket(), &waiter);
  slots.ServeWaiters();
  while (!waiter.served.wait_for(lock, kPollInterval, [&] { return waiter.has_slots; })) {
    lock.unlock();
    const bool should_stop = call.ShouldStopNow();
    lock.lock();
    if (!should_stop || waiter.has_slots) continue;
    slots.waiting_.erase(place);
    slots.ServeWaiters();
    call.ThrowIfStopped();
  }
}

Slots::Held::~Held() {
  const std::lock_guard lock(slots_.mutex_);
  slots_.free_ += count_;
  slots_.ServeWaiters();
}

bool Slots::AreFree(const Call& call, int count) const {
  const std::lock_guard lock(mutex_);
  return free_ >= std::min(count, count_) &&
         (waiting_.empty() || waiting_.begin()->first >= call.ticket());
}

bool Slots::HasOlderWaiter(const Call& call) const {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty() && waiting_.begin()->first < call.ticket();
}

void Slots::ServeWaiters() {
  while (!waiting_.empty() && waiting_.begin()->second->count <= free_) {
    Waiter& waiter = *waiting_.extract(waiting_.begin()).mapped();
    free_ -= waiter.count;
    waiter.has_slots = true;
    waiter.served.notify_one();
  }
}

}  // namespace skiff::tasks

#include "base/idle_timer.h"

#include <exception>
#include <utility>

namespace skiff {

IdleTimer::IdleTimer(Clock::duration delay, std::function<void()> action)
    : delay_(delay), action_(std::move(action)) {}

void IdleTimer::Restart() noexcept {
  const std::lock_guard lock(mutex_);
  due_ = Clock::now() + delay_;
  if (std::exchange(is_waiting_, true)) return;
  try {
    thread_ = std::jthread([this](const std::stop_token& stop) { Wait(stop); });
  } catch (const std::exception&) {
    is_waiting_ = false;
  }
}

void IdleTimer::Wait(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (Clock::now() < due_) {
    const Clock::time_point due = due_;
    stopped_.wait_until(lock, stop, due, [] { return false; });
    if (stop.stop_requested()) return;
  }
  is_waiting_ = false;
  lock.unlock();
  action_();
}

}  // namespace skiff

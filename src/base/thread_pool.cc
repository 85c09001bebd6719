#include "base/thread_pool.h"

#include <exception>
#include <utility>

#include "base/check.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "base/os/threads.h"
#include "base/stopwatch.h"

namespace skiff {
namespace {

// This takes about 5 microseconds. After that, a waiting thread offers its core to others.
constexpr int kSpinsBeforeYield = 256;

constexpr uint64_t kEndUnit = uint64_t{1} << 32;
bool IsEmpty(uint64_t parts) { return parts % kEndUnit >= parts / kEndUnit; }

template <typename Condition>
bool SpinUntil(Condition condition) {
  for (int spin = 0; spin < kSpinsBeforeYield; ++spin) {
    if (condition()) return true;
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads, double spin_seconds)
    : spin_seconds_(spin_seconds), queues_(threads) {
  try {
    workers_.reserve(threads);
    for (int thread = 1; thread < threads; ++thread)
      workers_.push_back(os::StartThread([this, thread] { Serve(thread); }));
  } catch (const std::exception& error) {
    Stop();
    Fail("could not start {} threads, perhaps out of memory: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  stopping_ = true;
  ++alarm_;
  os::WakeAll(alarm_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int64_t parts, const Job& job) {
  if (parts == 1 || queues_.size() == 1) {
    for (int64_t part = 0; part < parts && (part == 0 || !IsCancelled(0)); ++part) job(part, 0);
  } else {
    Share(parts, job);
  }
  if (!cancellation_) return;
  cancelled_ = false;
  std::rethrow_exception(std::exchange(cancellation_, nullptr));
}

bool ThreadPool::IsCancelled(int thread) {
  if (thread == 0 && !cancellation_) {
    try {
      CheckDeadline();
    } catch (...) {
      cancellation_ = std::current_exception();
      cancelled_ = true;
    }
  }
  return cancelled_.load(std::memory_order_relaxed);
}

void ThreadPool::Share(int64_t parts, const Job& job) {
  const int64_t threads = std::ssize(queues_);
  job_ = &job;
  unfinished_.store(parts, std::memory_order_relaxed);
  const auto start_of = [&](int64_t thread) { return (parts * thread + threads - 1) / threads; };
  for (int64_t thread = threads - 1; thread >= 0; --thread) {
    queues_[thread].parts.store(start_of(thread) + start_of(thread + 1) * kEndUnit,
                                std::memory_order_release);
  }
  // A worker that falls asleep just now misses this job, which the others finish, and not the next.
  if (sleepers_.load(std::memory_order_relaxed) > 0) {
    ++alarm_;
    os::WakeAll(alarm_);
  }
  Work(0);
  while (!SpinUntil([&] { return unfinished_.load(std::memory_order_acquire) == 0; }))
    IsCancelled(0);
}

void ThreadPool::Work(int thread) {
  int64_t finished = 0;
  for (size_t i = 0; i < queues_.size(); ++i) {
    const bool is_own = i == 0;
    std::atomic<uint64_t>& queue = queues_[(thread + i) % queues_.size()].parts;
    for (uint64_t parts = queue.load(std::memory_order_relaxed); !IsEmpty(parts);) {
      if (!queue.compare_exchange_weak(parts, is_own ? parts + 1 : parts - kEndUnit,
                                       std::memory_order_acquire))
        continue;
      // The job cannot end before this part is counted, so job_ is the one that it belongs to.
      if (finished == 0 || !IsCancelled(thread))
        (*job_)(static_cast<int64_t>(is_own ? parts % kEndUnit : parts / kEndUnit - 1), thread);
      ++finished;
      parts = queue.load(std::memory_order_relaxed);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::Serve(int thread) {
  const FlushDenormals flush;
  const auto has_parts = [&] {
    return !IsEmpty(queues_[thread].parts.load(std::memory_order_relaxed));
  };
  while (!stopping_) {
    Work(thread);
    const Stopwatch idle;
    while (!SpinUntil(has_parts) && !stopping_) {
      if (idle.Seconds() < spin_seconds_) continue;
      const int alarm = alarm_;
      ++sleepers_;
      if (!has_parts() && !stopping_) os::SleepWhileEqual(alarm_, alarm);
      --sleepers_;
      break;
    }
  }
}

}  // namespace skiff

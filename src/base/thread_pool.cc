#include "base/thread_pool.h"

#include <algorithm>
#include <exception>
#include <new>
#include <optional>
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
    : spin_seconds_(spin_seconds),
      queues_(threads),
      cores_(threads > 1 && threads <= std::ssize(os::AllowedCores()) ? threads : 0) {
  for (std::atomic<int>& core : cores_) core = -1;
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
  const auto start_of = [&](int64_t thread) { return (parts * thread + threads - 1) / threads; };
  for (int64_t thread = threads - 1; thread >= 0; --thread) {
    const int64_t first = start_of(thread);
    const int64_t end = start_of(thread + 1);
    if (first == end) continue;
    WorkQueue& queue = queues_[thread];
    queue.job = &job;
    queue.has_spare_parts.store(parts > threads, std::memory_order_relaxed);
    queue.unfinished.store(end - first, std::memory_order_relaxed);
    queue.parts.store(first + end * kEndUnit, std::memory_order_release);
  }
  // A worker that falls asleep just now misses this job, which the others finish, and not the next.
  if (sleepers_.load(std::memory_order_relaxed) > 0) {
    NoteCore(0);
    ++alarm_;
    os::WakeAll(alarm_);
  }
  Drain(0, 0);
  if (Steal(0)) NoteCore(0);
  const auto is_finished = [](const WorkQueue& queue) {
    return queue.unfinished.load(std::memory_order_acquire) == 0;
  };
  auto waiting = queues_.begin();
  while (!SpinUntil([&] {
    waiting = std::find_if_not(waiting, queues_.end(), is_finished);
    return waiting == queues_.end();
  }))
    IsCancelled(0);
}

bool ThreadPool::Drain(size_t index, int thread) {
  WorkQueue& queue = queues_[index];
  const bool is_own = std::cmp_equal(index, thread);
  int64_t finished = 0;
  for (uint64_t parts = queue.parts.load(std::memory_order_relaxed); !IsEmpty(parts);) {
    if (!queue.parts.compare_exchange_weak(parts, is_own ? parts + 1 : parts - kEndUnit,
                                           std::memory_order_acquire))
      continue;
    // The job cannot end before this part is counted, so the queue's is the one that it belongs to.
    if ((is_own && finished == 0) || !IsCancelled(thread))
      (*queue.job)(static_cast<int64_t>(is_own ? parts % kEndUnit : parts / kEndUnit - 1), thread);
    ++finished;
    parts = queue.parts.load(std::memory_order_relaxed);
  }
  if (finished > 0) queue.unfinished.fetch_sub(finished, std::memory_order_release);
  return finished > 0;
}

bool ThreadPool::Steal(int thread) {
  bool has_stolen = false;
  for (size_t i = 1; i < queues_.size(); ++i) {
    // The next job may have begun.
    if (!IsEmpty(queues_[thread].parts.load(std::memory_order_relaxed))) break;
    has_stolen |= Drain((thread + i) % queues_.size(), thread);
  }
  return has_stolen;
}

bool ThreadPool::NoteCore(int thread) {
  if (cores_.empty()) return false;
  const int core = os::CurrentCore();
  if (cores_[thread] != core) cores_[thread] = core;
  return core >= 0 && std::count(cores_.begin(), cores_.begin() + thread, core) > 0;
}

void ThreadPool::MoveToFreeCore(int thread) try {
  std::vector<int> free = os::AllowedCores();
  std::erase_if(free, [&](int core) { return std::count(cores_.begin(), cores_.end(), core) > 0; });
  if (!free.empty()) os::BindThread(free);  // The binding ends at once.
  NoteCore(thread);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the thread can stay where it is.
}

void ThreadPool::Serve(int thread) {
  const FlushDenormals flush;
  const WorkQueue& queue = queues_[thread];
  const auto has_parts = [&] { return !IsEmpty(queue.parts.load(std::memory_order_relaxed)); };
  // On a machine with no idle core, the system may have its reasons to move the thread back.
  constexpr double kSecondsBetweenMoves = 2e-3;
  std::optional<Stopwatch> since_move;
  const auto keep_apart = [&] {
    if (!NoteCore(thread) || (since_move && since_move->Seconds() < kSecondsBetweenMoves)) return;
    MoveToFreeCore(thread);
    since_move.emplace();
  };
  while (!stopping_) {
    // Looking into other queues misses the cache, and only the caller need look for a late thread.
    if (Drain(thread, thread) && queue.has_spare_parts.load(std::memory_order_relaxed))
      Steal(thread);
    const Stopwatch idle;
    while (!SpinUntil(has_parts) && !stopping_) {
      keep_apart();
      if (idle.Seconds() < spin_seconds_) continue;
      if (!cores_.empty()) cores_[thread] = -1;
      const int alarm = alarm_;
      ++sleepers_;
      if (!has_parts() && !stopping_) os::SleepWhileEqual(alarm_, alarm);
      --sleepers_;
      keep_apart();
      break;
    }
  }
}

}  // namespace skiff

// A thread pool that forks and joins in a fraction of a microsecond, so that even small layers gain
// from threads.
//
// Each thread's work queue gets a range of consecutive parts, so the thread meets the data that it
// left in its cache in the previous layer. A thread that finishes steals parts from the other
// queues, so one that the system has paused holds nobody up. Workers spin briefly between jobs, and
// then sleep.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "base/memory.h"

namespace skiff {

class ThreadPool {
 public:
  using Job = std::function<void(int64_t part, int thread)>;

  // The calling thread is one of `threads`, as number 0. The default spin is longer than nearly
  // every serial step of a model, and short enough that an idle one costs nothing.
  explicit ThreadPool(int threads, double spin_seconds = 500e-6);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // A single part runs on the calling thread, and only then may the job throw. If the calling
  // thread's deadline (limits.h) passes, the parts that are left are skipped, and Run throws.
  void Run(int64_t parts, const Job& job);
  // A long part asks this now and then, and returns early if it is true.
  bool IsCancelled(int thread);

 private:
  struct alignas(kAlignment) WorkQueue {
    std::atomic<uint64_t> parts;  // The low half is the next part, and the high half is the end.
  };

  void Share(int64_t parts, const Job& job);
  void Serve(int thread);
  void Work(int thread);
  void Stop();

  double spin_seconds_;
  std::vector<WorkQueue> queues_;
  std::vector<std::thread> workers_;
  alignas(kAlignment) const Job* job_ = nullptr;
  std::atomic<int64_t> unfinished_ = 0;
  alignas(kAlignment) std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> cancelled_ = false;
  std::exception_ptr cancellation_;  // Only the calling thread touches this.
};

}  // namespace skiff

#include "session_pool.h"

#include <random>
#include <utility>

#include "interpreter.h"

namespace skiff::python {
namespace {

constexpr std::chrono::seconds kIdleTime(2);
constexpr std::chrono::seconds kTimeBetweenTrims(1);
constexpr size_t kLargeResults = size_t{32} << 20;

std::vector<Tensor> RunWithoutGil(Session& session, const std::vector<Tensor>& inputs) {
  const std::vector<Tensor>* results = nullptr;
  const auto run = [&] { results = &session.Run(inputs); };
  WithoutGil(std::ref(run));
  return *results;
}

}  // namespace

SessionPool::SessionPool(Model model)
    : model_(std::move(model)),
      options_{.memory_limit = model_.options().memory_limit,
               .time_limit = model_.options().time_limit,
               .should_stop = IsInterrupted} {
  if (model_.has_buffers()) only_ = NewSession();
}

void SessionPool::Seed(uint64_t seed) {
  options_.seed = seed;
  if (only_) only_ = NewSession();
}

std::unique_ptr<Session> SessionPool::NewSession() {
  auto session = std::make_unique<Session>(model_, options_);
  // No two sessions may draw the same numbers, nor those of a model with a nearby seed.
  if (options_.seed) options_.seed = std::mt19937_64(*options_.seed)();
  return session;
}

std::vector<Tensor> SessionPool::Run(const std::vector<Tensor>& inputs) {
  if (only_) return RunWithoutGil(*only_, inputs);
  if (idle_.empty()) idle_.push_back({NewSession()});
  std::unique_ptr<Session> session = std::move(idle_.back().session);
  idle_.pop_back();
  std::vector<Tensor> results;
  try {
    results = RunWithoutGil(*session, inputs);
  } catch (...) {
    idle_.push_back({std::move(session), Clock::now()});
    throw;
  }
  size_t bytes = 0;
  for (const Tensor& result : results) bytes += result.bytes();
  idle_.push_back({std::move(session), Clock::now(), bytes > kLargeResults});
  return results;
}

void SessionPool::ResetBuffers() {
  if (only_) only_->ResetBuffers();
}

void SessionPool::ReleaseMemory() {
  if (only_) only_->ReleaseMemory();
  idle_.clear();
}

double SessionPool::TakeTrimDelay() {
  if (idle_.empty() || (idle_.size() == 1 && !idle_[0].has_large_results)) return 0;
  if (idle_.back().since < next_request_to_trim_) return 0;
  next_request_to_trim_ = idle_.back().since + kTimeBetweenTrims;
  // That call also serves the sessions that become idle before the next is asked for.
  return std::chrono::duration<double>(kIdleTime + kTimeBetweenTrims).count();
}

void SessionPool::Trim() {
  if (idle_.empty()) return;
  const Session* last = idle_.back().session.get();
  // With a seed, results must not depend on the time between calls, so the generator is kept.
  const bool is_seeded = options_.seed.has_value();
  std::erase_if(idle_, [last, is_seeded, now = Clock::now()](const Idle& idle) {
    return now - idle.since >= kIdleTime &&
           (idle.session.get() != last || (idle.has_large_results && !is_seeded));
  });
}

}  // namespace skiff::python

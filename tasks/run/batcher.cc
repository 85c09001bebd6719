#include "run/batcher.h"

#include <algorithm>
#include <future>
#include <optional>
#include <utility>

namespace skiff::tasks {
namespace {

// One stream leaves a GPU idle between its batches, and many would each get a small batch.
constexpr int kStreams = 4;

}  // namespace

// The state of one Run. The batcher's mutex guards it.
struct Batcher::Caller {
  const Call& call;
  int64_t queued = 0;
  int64_t unfinished = 0;
  std::exception_ptr error = nullptr;
  std::condition_variable finished = {};
  std::vector<std::future<void>> helpers = {};
};

struct Batcher::OwnedLane {
  OwnedLane(const Model& model, int threads, size_t memory_limit)
      : threads(threads),
        lane{Session(model, {.memory_limit = memory_limit,
                             .should_stop = [this] { return ShouldStopNow(); },
                             .threads = threads})} {}

  // A batch goes on while any of its callers still wants it.
  bool ShouldStopNow() const {
    return std::ranges::all_of(
        batch, [](const Queued& each) { return each.caller->call.ShouldStopNow(); });
  }

  int threads;
  Lane lane;
  std::span<const Queued> batch;
};

bool RunsOnDevice(const Options& options) {
  return options.device != Device::kCpu && options.device != Device::kReference;
}

std::shared_ptr<Slots> MakeSlots(const Model& model) {
  return std::make_shared<Slots>(RunsOnDevice(model.options()) ? kStreams
                                                               : model.options().threads);
}

Batcher::Batcher(Model model, std::shared_ptr<Slots> slots, BatchPolicy policy, RunBatch run)
    : model_(std::move(model)), slots_(std::move(slots)), policy_(policy), run_(std::move(run)) {
  policy_.threads = RunsOnDevice(model_.options()) ? 1 : std::min(policy_.threads, slots_->count());
}

void Batcher::Run(const Call& call, std::span<Request* const> requests) const {
  call.ThrowIfStopped();
  Caller caller = {call, std::ssize(requests), std::ssize(requests)};
  std::list<Queued> added;
  for (Request* request : requests) added.push_back({request, &caller});
  // Starting with the longest lets the threads end together.
  added.sort([](const Queued& a, const Queued& b) { return a.request->cost > b.request->cost; });
  std::unique_lock lock(mutex_);
  queue_.splice(queue_.end(), added);
  lock.unlock();
  Work(caller);
  lock.lock();
  while (!caller.finished.wait_for(lock, kPollInterval, [&] { return caller.unfinished == 0; })) {
    // Some functions can answer only on the caller's thread. The others then learn it from the
    // call.
    lock.unlock();
    call.ShouldStopNow();
    lock.lock();
  }
  lock.unlock();
  caller.helpers.clear();  // This waits for them. With nothing queued, they start no others.
  if (caller.error) std::rethrow_exception(caller.error);
}

// Runs batches until none of the caller's requests is queued.
void Batcher::Work(Caller& caller) const {
  const bool on_device = RunsOnDevice(model_.options());
  const auto queued = [&] {
    const std::lock_guard lock(mutex_);
    return caller.queued;
  };
  try {
    // The slots are kept from batch to batch unless an older call wants them. Otherwise a younger
    // one would take them in between, and many pages would be half done.
    std::optional<Slots::Held> held;
    while (queued() > 0) {
      if (held && slots_->HasOlderWaiter(caller.call)) held.reset();
      if (!held) held.emplace(*slots_, caller.call, policy_.threads, !on_device && queued() == 1);
      caller.call.ThrowIfStopped();
      const std::vector<Queued> batch = TakeBatch(caller);
      if (!batch.empty()) RunAndReport(batch, on_device ? 0 : held->count());
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    Abandon(caller, std::current_exception());
  }
}

// Takes the caller's next request, and as many of its shape as fit, the oldest first.
std::vector<Batcher::Queued> Batcher::TakeBatch(Caller& caller) const {
  const std::lock_guard lock(mutex_);
  const auto first = std::ranges::find(queue_, &caller, &Queued::caller);
  if (first == queue_.end()) return {};
  std::vector<Queued> batch;
  batch.reserve(queue_.size());  // Nothing may throw once a request has left the queue.
  batch.push_back(*first);
  queue_.erase(first);
  int64_t cost = batch[0].request->cost;
  for (auto next = queue_.begin(); next != queue_.end() && cost < policy_.budget;) {
    if (next->request->shape != batch[0].request->shape ||
        cost + next->request->cost > policy_.budget) {
      ++next;
      continue;
    }
    cost += next->request->cost;
    batch.push_back(*next);
    next = queue_.erase(next);
  }
  for (const Queued& each : batch) --each.caller->queued;
  if (caller.queued > 0) TryStartHelper(caller);
  return batch;
}

void Batcher::TryStartHelper(Caller& caller) const try {
  const int64_t threads = std::ssize(caller.helpers) + 2;
  if (threads * policy_.threads > slots_->count() || !slots_->AreFree(caller.call, policy_.threads))
    return;
  // A future that could not be stored would wait here for its thread, which waits for the mutex.
  caller.helpers.reserve(slots_->count());
  caller.helpers.push_back(std::async(std::launch::async, [this, &caller] { Work(caller); }));
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others do its share.
}

void Batcher::RunAndReport(std::span<const Queued> batch, int threads) const {
  std::exception_ptr error;
  try {
    RunOnLane(batch, threads);
  } catch (...) {
    error = std::current_exception();
  }
  if (error && batch.size() > 1) {
    for (const Queued& each : batch) RunAndReport({&each, 1}, threads);
    return;
  }
  const std::lock_guard lock(mutex_);
  for (const Queued& each : batch) {
    if (error) Abandon(*each.caller, error);
    if (--each.caller->unfinished == 0) each.caller->finished.notify_one();
  }
}

void Batcher::RunOnLane(std::span<const Queued> batch, int threads) const {
  if (batch.size() == 1) batch[0].caller->call.ThrowIfStopped();
  std::list<std::shared_ptr<OwnedLane>> taken;
  std::unique_lock lock(mutex_);
  const auto idle =
      std::ranges::find_if(idle_, [&](const auto& each) { return each->threads == threads; });
  if (idle != idle_.end()) taken.splice(taken.end(), idle_, idle);
  lock.unlock();
  if (taken.empty())
    taken.push_back(std::make_shared<OwnedLane>(model_, threads, policy_.memory_limit));
  std::vector<Request*> requests(batch.size());
  std::ranges::transform(batch, requests.begin(), &Queued::request);
  taken.front()->batch = batch;
  // A lane whose batch throws is dropped, and with it whatever memory that batch took.
  run_(taken.front()->lane, requests);
  lock.lock();
  idle_.splice(idle_.begin(), taken);
}

// Fails a call, and drops what it has queued. The mutex must be held.
void Batcher::Abandon(Caller& caller, const std::exception_ptr& error) const {
  if (!caller.error) caller.error = error;
  queue_.remove_if([&](const Queued& each) { return each.caller == &caller; });
  caller.unfinished -= std::exchange(caller.queued, 0);
  if (caller.unfinished == 0) caller.finished.notify_one();
}

}  // namespace skiff::tasks

#include "api/compiled_program.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "api/devices.h"
#include "api/load_limits.h"
#include "base/per_process.h"
#include "import/best_class.h"
#include "ir/rows.h"

namespace skiff {
namespace {

// Each whole variant has its own packed weights, while most probes have none.
constexpr int kMaxWholeVariants = 8;
constexpr int kMaxProbes = 64;

thread_local bool has_turn = false;

// Lets one thread at a time compile a model's variants. Unlike a mutex, the wait can be stopped,
// and a forked child does not wait for its parent's threads.
class Turn {
 public:
  explicit Turn(std::atomic<int>& holder) {
    if (has_turn) return;  // A signal's handler has called a model in the middle of compiling.
    const int mark = ForkCount() + 1;
    while (holder.exchange(mark) == mark) {
      CheckDeadline();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    holder_ = &holder;
    has_turn = true;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (holder_ == nullptr) return;
    has_turn = false;
    *holder_ = 0;
  }

 private:
  std::atomic<int>* holder_ = nullptr;
};

import::ImportedModel Import(const formats::Program& program,
                             const std::optional<import::Answers>& answers,
                             const Options& options) {
  import::ImportedModel imported = import::Import(
      program, answers, {options.custom_ops, Uses(options, Device::kCuda) ? options.gpu : -1});
  if (options.best_class) import::KeepBestClass(imported);
  return imported;
}

}  // namespace

Variant::Variant(import::ImportedModel imported, const Options& resolved_options)
    : answers(std::move(imported.answers)),
      is_probe(imported.is_probe),
      sequence_outputs(std::move(imported.sequence_outputs)),
      keeps_rows_apart(!is_probe && sequence_outputs.empty() &&
                       imported.signature.sequence_inputs.empty() &&
                       imported.signature.buffers.empty() && ir::KeepsRowsApart(imported.graph)),
      graph(std::move(imported.graph), resolved_options) {}

CompiledProgram::CompiledProgram(formats::Program program, Options resolved_options,
                                 size_t file_bytes)
    : options_(std::move(resolved_options)), file_bytes_(file_bytes) {
  options_.should_stop = {};  // It need not outlive the load.
  import::ImportedModel imported = Import(program, std::nullopt, options_);
  signature_ = imported.signature;
  first_ = std::make_shared<Variant>(std::move(imported), options_);
  if (!first_->is_probe && first_->answers.empty()) return;
  formats::RetainWeights(program);
  program_ = std::move(program);
}

std::shared_ptr<const Variant> CompiledProgram::Find(const import::Answers& answers) const {
  if (first_->answers == answers) return first_;
  if (auto kept = FindKept(answers)) return kept;
  // This is loading, and so has those limits in place of the run's, though it can be stopped like
  // the run. Meanwhile, other sessions go on with the variants that exist.
  const Limits::Pause run_is_untimed;
  // In a burst of like requests, each would otherwise pack and keep its own copy of the weights.
  const Turn turn(compiling_);
  if (auto kept = FindKept(answers)) return kept;
  Limits limits = LoadLimits(options_, file_bytes_);
  const Limits::Scope scope(limits);
  auto variant = std::make_shared<const Variant>(Import(*program_, answers, options_), options_);
  Keep(variant);
  return variant;
}

std::shared_ptr<const Variant> CompiledProgram::FindKept(const import::Answers& answers) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(kept_, answers, &Variant::answers);
  if (found == kept_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found);
  return kept_.front();
}

void CompiledProgram::Keep(const std::shared_ptr<const Variant>& variant) const {
  // Freeing a variant takes a while, so it waits until the lock is given up.
  std::shared_ptr<const Variant> evicted;
  const std::lock_guard lock(mutex_);
  kept_.push_front(variant);
  int room = variant->is_probe ? kMaxProbes : kMaxWholeVariants;
  const auto oldest = std::ranges::find_if(
      kept_, [&](const auto& each) { return each->is_probe == variant->is_probe && --room < 0; });
  if (oldest == kept_.end()) return;
  evicted = *oldest;
  evicted->is_evicted = true;
  kept_.erase(oldest);
}

}  // namespace skiff

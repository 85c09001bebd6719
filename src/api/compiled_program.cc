#include "api/compiled_program.h"

#include <algorithm>
#include <utility>

#include "api/load_limits.h"

namespace skiff {
namespace {

// Each whole variant has its own packed weights, while most probes have none.
constexpr int kMaxWholeVariants = 8;
constexpr int kMaxProbes = 64;

}  // namespace

Variant::Variant(import::ImportedModel imported, const Options& resolved_options)
    : answers(std::move(imported.answers)),
      is_probe(imported.is_probe),
      sequence_outputs(std::move(imported.sequence_outputs)),
      graph(std::move(imported.graph), resolved_options) {}

CompiledProgram::CompiledProgram(formats::Program program, Options resolved_options,
                                 size_t file_bytes)
    : options_(std::move(resolved_options)), file_bytes_(file_bytes) {
  options_.should_stop = {};  // It need not outlive the load.
  import::ImportedModel imported = import::Import(program);
  signature_ = std::move(imported.signature);
  first_ = std::make_shared<Variant>(std::move(imported), options_);
  if (!first_->is_probe && first_->answers.empty()) return;
  formats::RetainWeights(program);
  program_ = std::move(program);
}

std::shared_ptr<const Variant> CompiledProgram::Find(const import::Answers& answers) const {
  if (first_->answers == answers) return first_;
  if (auto kept = FindKept(answers)) return kept;
  // This is loading, and so has those limits in place of the run's, though it can be stopped like
  // the run. No lock is held, so that other sessions go on with the variants that exist.
  const Limits::Pause run_is_untimed;
  Limits limits = LoadLimits(options_, file_bytes_);
  const Limits::Scope scope(limits);
  auto variant = std::make_shared<const Variant>(import::Import(*program_, answers), options_);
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
  const std::lock_guard lock(mutex_);
  kept_.push_front(variant);
  int room = variant->is_probe ? kMaxProbes : kMaxWholeVariants;
  std::erase_if(kept_, [&](const std::shared_ptr<const Variant>& each) {
    if (each->is_probe == variant->is_probe && --room < 0) each->is_evicted = true;
    return each->is_evicted.load();
  });
}

}  // namespace skiff

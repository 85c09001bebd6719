// A program compiled for the requests that it has met. Nearly every program has one variant, which
// serves all shapes. One whose graph depends on the request (import/assumptions.h) is compiled
// again for each new set of answers, and the most recently used variants are kept.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "api/compiled_graph.h"
#include "formats/program.h"
#include "import/import.h"

namespace skiff {

struct Variant {
  Variant(import::ImportedModel imported, const Options& resolved_options);

  import::Answers answers;
  bool is_probe;  // If so, its first output is the answer to the next question.
  std::vector<size_t> sequence_outputs;
  bool keeps_rows_apart;  // See ir/rows.h.
  CompiledGraph graph;
  // This tells sessions to let go of it too.
  mutable std::atomic<bool> is_evicted = false;
};

// Any number of threads may share one.
class CompiledProgram {
 public:
  // The caller sets the limits on this call. Those on later variants follow from the options and
  // from the size of the model's files.
  CompiledProgram(formats::Program program, Options resolved_options, size_t file_bytes = 0);

  const Options& options() const { return options_; }
  const import::Signature& signature() const { return signature_; }

  // This is the variant that was compiled at load. It is never evicted.
  const std::shared_ptr<const Variant>& first() const { return first_; }
  bool has_variants() const { return program_.has_value(); }
  // Returns the variant with exactly these answers, and compiles it if need be.
  std::shared_ptr<const Variant> Find(const import::Answers& answers) const;

 private:
  std::shared_ptr<const Variant> FindKept(const import::Answers& answers) const;
  void Keep(const std::shared_ptr<const Variant>& variant) const;

  Options options_;
  size_t file_bytes_;
  import::Signature signature_;
  std::shared_ptr<const Variant> first_;
  std::optional<formats::Program> program_;
  mutable std::atomic<int> compiling_ = 0;  // It is not zero while a thread compiles a variant.
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const Variant>> kept_;  // The most recently used comes first.
};

}  // namespace skiff

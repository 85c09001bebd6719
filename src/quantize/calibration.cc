// Implements skiff::Calibration, which quantises a model on the requests that it has served.
#include <cstdio>
#include <map>
#include <mutex>
#include <random>
#include <utility>

#include "api/out_of_memory.h"
#include "base/check.h"
#include "base/draft_file.h"
#include "base/os/path.h"
#include "formats/load.h"
#include "formats/source.h"
#include "quantize/samples.h"
#include "quantize/search.h"
#include "quantize/table.h"

namespace skiff {
namespace {

namespace fs = std::filesystem;
using quantize::SourceProgram;

// A table's place: a file, or this process's memory if there is no folder.
class Shelf {
 public:
  Shelf(const fs::path& folder, uint64_t key) : key_(key) {
    // The working folder may change before the table is written.
    if (std::error_code ignored; !folder.empty())
      file_ = fs::absolute(folder, ignored) / Format("trt_calib_skiff_{:016x}", key);
  }

  std::string Read() const try {
    if (file_.empty()) {
      const std::lock_guard lock(Memory().mutex);
      return Memory().tables[key_];
    }
    const formats::Source source(file_);
    return source.ReadUpTo(0, source.size());
  } catch (const Error&) {
    return {};
  }

  bool IsWritable() const try {
    if (!file_.empty()) const DraftFile probe(file_);
    return true;
  } catch (const Error&) {
    return false;
  }

  void Write(std::string bytes) const {
    if (file_.empty()) {
      const std::lock_guard lock(Memory().mutex);
      Memory().tables[key_] = std::move(bytes);
      return;
    }
    DraftFile file(file_);
    file.Append(bytes);
    file.Commit();
  }

 private:
  struct Tables {
    std::mutex mutex;
    std::map<uint64_t, std::string> tables;
  };
  // It is never destroyed, since a global predictor may finish its calibration at exit.
  static Tables& Memory() {
    static Tables& tables = *new Tables;
    return tables;
  }

  uint64_t key_;
  fs::path file_;
};

// Keeps a random selection of a stream of requests, within bounds on their number and size.
class Reservoir {
 public:
  void Offer(const Sample& inputs) {
    constexpr size_t kMostSamples = 128;
    constexpr size_t kMostBytes = 256 << 20;
    const std::lock_guard lock(mutex_);
    const uint64_t rank = random_();
    if (rank >= cutoff_) return;
    Sample copy;
    for (const Tensor& input : inputs) {
      copy.push_back(input.on_gpu() ? input.ToHost() : input.Clone());
      copy.back().set_lod(input.lod());
    }
    if (quantize::HoldsNan(copy) || quantize::IsBlank(copy)) return;
    bytes_ += BytesOf(copy);
    samples_.emplace(rank, std::move(copy));
    has_news_ = true;
    while (samples_.size() > kMostSamples || (bytes_ > kMostBytes && samples_.size() > 1)) {
      const auto last = std::prev(samples_.end());
      cutoff_ = last->first;
      bytes_ -= BytesOf(last->second);
      samples_.erase(last);
    }
  }

  // Returns the whole selection, or nothing if no sample has come since the last call.
  std::vector<Sample> SamplesIfNew() {
    const std::lock_guard lock(mutex_);
    std::vector<Sample> samples;
    if (!std::exchange(has_news_, false)) return samples;
    for (const auto& entry : samples_) samples.push_back(entry.second);
    return samples;
  }

 private:
  static size_t BytesOf(const Sample& sample) {
    size_t bytes = 0;
    for (const Tensor& tensor : sample) bytes += tensor.bytes();
    return bytes;
  }

  std::mutex mutex_;
  std::mt19937_64 random_;
  std::multimap<uint64_t, Sample> samples_;  // Those with the lowest random ranks are kept.
  uint64_t cutoff_ = UINT64_MAX;
  size_t bytes_ = 0;
  bool has_news_ = false;
};

}  // namespace

struct Calibration::Impl {
  using Loader = std::function<Model(const Options&)>;

  Impl(SourceProgram program, const fs::path& folder, const Options& options, const Loader& load) {
    if (!quantize::ObstacleIn(program.program)) {
      key = quantize::Hash(0, program.bytes);
      quantize::WriteWeights(program.program,
                             [&](std::string_view part) { key = quantize::Hash(key, part); });
      shelf.emplace(folder, key);
      if (!LoadTable(options) && shelf->IsWritable()) {
        formats::RetainWeights(program.program);
        source = std::move(program);
        engine = options;
        engine.should_stop = {};  // It need not outlive the load.
      }
    }
    if (!model) model = load(source ? InFp32(options) : options);
  }

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    try {
      Finish();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "skiff: no calibration table was written: %s\n", error.what());
    }
  }

  void Finish() {
    const std::vector<Sample> samples = reservoir.SamplesIfNew();
    if (samples.empty()) return;
    auto [result, report] = quantize::QuantizeProgram(source.value(), samples, {.engine = engine});
    std::string weights;
    if (report.int8_work > 0) {
      quantize::WriteWeights(result.program, [&](std::string_view part) { weights += part; });
    } else {
      result.bytes.clear();
    }
    shelf.value().Write(quantize::BytesOf({key, result.bytes, weights}));
  }

  // Returns whether there is a sound table.
  bool LoadTable(const Options& options) {
    const std::string bytes = shelf.value().Read();
    const std::optional<quantize::Table> table = quantize::ParseTable(bytes);
    if (!table || table->key != key) return false;
    if (table->program.empty()) return true;
    try {
      model = Model::FromMemory(table->program, table->weights, options);
      return true;
    } catch (const Error&) {
      return false;  // If the table is not to blame, the float model will fail too.
    }
  }

  uint64_t key = 0;
  std::optional<Shelf> shelf;
  std::optional<Model> model;
  std::optional<SourceProgram> source;  // It is set while requests are collected.
  Options engine;
  Reservoir reservoir;
};

Calibration::Calibration(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Calibration Calibration::Load(const fs::path& model, const fs::path& weights,
                              const fs::path& folder, const Options& options) {
  return Calibration(ReportingOutOfMemory([&] {
    SourceProgram source = quantize::OpenProgram(model, weights);
    const fs::path beside = os::ToPath(source.program.files.front()).parent_path() / "_opt_cache";
    return std::make_shared<Impl>(
        std::move(source), folder.empty() ? beside : folder, options, [&](const Options& chosen) {
          return weights.empty() ? Model::Load(model, chosen) : Model::Load(model, weights, chosen);
        });
  }));
}

Calibration Calibration::FromMemory(std::string_view program, std::string_view weights,
                                    const fs::path& folder, const Options& options) {
  return Calibration(ReportingOutOfMemory([&] {
    return std::make_shared<Impl>(
        SourceProgram{formats::ProgramFromMemory(program, weights), std::string(program)}, folder,
        options,
        [&](const Options& chosen) { return Model::FromMemory(program, weights, chosen); });
  }));
}

const Model& Calibration::model() const { return impl_->model.value(); }

bool Calibration::is_collecting() const { return impl_->source.has_value(); }

void Calibration::Observe(const Sample& inputs) {
  if (is_collecting()) ReportingOutOfMemory([&] { impl_->reservoir.Offer(inputs); });
}

void Calibration::Finish() {
  ReportingOutOfMemory([&] { impl_->Finish(); });
}

}  // namespace skiff

// Makes an int8 model from a float one, and measures what a faster setting costs in accuracy.
//
//   std::vector<skiff::Sample> samples = ...;
//   skiff::QuantizeReport report = skiff::Quantize("resnet50", "resnet50-int8", samples);
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "skiff/export.h"
#include "skiff/model.h"
#include "skiff/options.h"
#include "skiff/tensor.h"

namespace skiff {

// The inputs of one typical request, in the model's order.
using Sample = std::vector<Tensor>;

// Is told which share of a stage is done, on the caller's thread. It may throw to end the call.
using OnProgress = std::function<void(std::string_view stage, double share)>;

// Returns the setting that error is measured against: the same devices, in fp32.
SKIFF_API Options InFp32(Options options);

struct QuantizeOptions {
  // The most that an output may change on the samples: the norm of the difference over its own
  // norm.
  double max_error = 0.08;
  // The weight file, if it has an unusual name.
  std::filesystem::path weights = {};
  // Where the samples run. The precision is always fp32.
  Options engine = {};
  OnProgress on_progress = {};
};

struct QuantizedLayer {
  std::string name;  // That of its weights.
  std::string type;  // Its Paddle operator.
  bool is_int8 = false;
  double work = 0;  // Its share of the multiplications.
  // The error of the outputs if nothing else is int8, beside the layers with the same input. It is
  // measured only if some layers have to stay out.
  std::optional<double> error = {};
};

struct QuantizeReport {
  double error = 0;      // As in QuantizeOptions.
  double int8_work = 0;  // The share of the layers' multiplications that is in int8.
  std::vector<QuantizedLayer> layers;
  std::vector<std::filesystem::path> files;  // What was written.
};

// Writes an ordinary quantised Paddle program into the folder `target`, with the model's other
// files beside it. `model` is found as by Model::Load. It replaces an earlier result, but no other
// file. A failure leaves `target` as it was.
SKIFF_API QuantizeReport Quantize(const std::filesystem::path& model,
                                  const std::filesystem::path& target,
                                  const std::vector<Sample>& samples,
                                  const QuantizeOptions& options = {});

struct CompareOptions {
  std::filesystem::path weights = {};  // Those of the first model, if they have an unusual name.
  // The faster setting. The baseline differs from it only in its precision, which is fp32.
  Options engine = {};
  OnProgress on_progress = {};
};

struct ComparedOutput {
  std::string name;
  // As in QuantizeOptions. It is unset for integers, and if the shapes differ.
  std::optional<double> error = {};
  // The share of integers that are equal, or of rows of scores whose best class is the same.
  std::optional<double> agreement = {};
};

struct ComparedLayer {
  std::string name;
  std::string type;
  double error = 0;  // That of its result.
  double added = 0;  // By how much that exceeds the error of the layers that feed it.
};

struct Comparison {
  std::vector<ComparedOutput> outputs;
  // The mean time of a sample.
  double baseline_seconds = 0;
  double seconds = 0;
  // The layers that both models have. Those that add most error come first.
  std::vector<ComparedLayer> layers;
};

// Holds `other` against `model` in fp32. If `other` is empty, it is `model` too.
SKIFF_API Comparison Compare(const std::filesystem::path& model, const std::filesystem::path& other,
                             const std::vector<Sample>& samples,
                             const CompareOptions& options = {});

// Calibrates a model on the requests that it serves, as TensorRT does. The result is a table, with
// which the next Calibration of the same model is int8. A stale or damaged table is ignored.
class SKIFF_API Calibration {
 public:
  // The table is kept in `folder`, or else in `_opt_cache` beside the program.
  static Calibration Load(const std::filesystem::path& model, const std::filesystem::path& weights,
                          const std::filesystem::path& folder, const Options& options);
  // Without a folder, the table is kept in memory for as long as the process lives.
  static Calibration FromMemory(std::string_view program, std::string_view weights,
                                const std::filesystem::path& folder, const Options& options);

  // It runs in fp32 while it is being calibrated. If it cannot be, as when it is quantised already
  // or the folder is read-only, it is loaded as it is.
  const Model& model() const;
  bool is_collecting() const;

  // Offers a request that has run. A bounded, even selection is copied. Any thread may call this.
  void Observe(const Sample& inputs);
  // Quantises the model and writes the table, if requests have been observed since the last call.
  // The end of the last copy does so too, and prints any failure to standard error.
  void Finish();

 private:
  struct Impl;
  explicit Calibration(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace skiff

// The `skiff quantize` and `skiff compare` commands, which read samples and print reports.
#include "quantize.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/evenly_spaced.h"
#include "base/os/path.h"
#include "console.h"
#include "inputs.h"
#include "picture_inputs.h"
#include "text.h"

namespace skiff::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShownLayers = 10;

// Shows each stage's progress under its own name.
class Stages {
 public:
  OnProgress Listener() {
    return [this](std::string_view stage, double share) {
      if (stage != stage_) {
        progress_.reset();
        progress_.emplace(stage_ = stage);
      }
      progress_->Update(share, 1);
    };
  }
  void End() {
    progress_.reset();
    stage_.clear();
  }

 private:
  std::string stage_;
  std::optional<Progress> progress_;
};

// Whether there is a .npy file as deep down as a request's would be. One in the folder itself may
// hold the labels of its pictures.
bool HoldsRequests(const fs::path& folder) {
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(folder, kOptions), end; entry != end; ++entry) {
    if (entry.depth() > 0 && entry->path().extension() == ".npy") return true;
    if (entry.depth() == 2) entry.disable_recursion_pending();
  }
  return false;
}

PictureOptions PictureOptionsOf(const SampleArguments& arguments, Stages& stages) {
  PictureOptions options = arguments.pictures;
  options.weights = arguments.weights;
  options.image = ImageOptionsOf(arguments);
  options.engine = arguments.options;
  options.on_progress = stages.Listener();
  return options;
}

std::vector<Sample> ReadSamples(const SampleArguments& arguments, Stages& stages) {
  constexpr size_t kRequests = 128;
  const PictureOptions options = PictureOptionsOf(arguments, stages);
  const auto is_other = [](const fs::path& file) { return file.extension() != ".npy"; };
  if (!HoldsRequests(arguments.samples)) {
    if (!fs::is_empty(arguments.samples) &&
        std::ranges::none_of(fs::directory_iterator(arguments.samples), is_other))
      Refuse("give each request in {} a folder of its own, with <input name>.npy",
             arguments.samples);
    return SamplesOfPictures(arguments.model, arguments.samples, options);
  }
  if (!options.detector.empty() || !options.recognizer.empty())
    Refuse("--det and --rec are for pages, but {} holds .npy files", arguments.samples);
  const Model model = arguments.LoadModel();
  const size_t wanted = options.max_samples > 0 ? options.max_samples : kRequests;
  std::vector<Sample> samples;
  for (const fs::path& request : EvenlySpaced(RequestsOf(arguments.samples), wanted))
    samples.push_back(GatherInputs(model, {}, request));
  return samples;
}

std::string Percent(double share) { return fmt::format("{:.2f}%", 100 * share); }

std::string Percent(std::optional<double> share) { return share ? Percent(*share) : "-"; }

std::string Json(std::optional<double> number) {
  return number && std::isfinite(*number) ? fmt::format("{:.6g}", *number) : "null";
}

template <typename Item, typename Spell>
std::string JsonObjects(const std::vector<Item>& items, const Spell& spell) {
  std::vector<std::string> objects;
  objects.reserve(items.size());
  for (const Item& item : items)
    objects.push_back(fmt::format(R"({{"name": {}, {}}})", JsonString(item.name), spell(item)));
  return fmt::format("[{}]", fmt::join(objects, ", "));
}

void PrintJson(const QuantizeReport& report, size_t samples) {
  const std::string layers = JsonObjects(report.layers, [](const QuantizedLayer& layer) {
    return fmt::format(R"("type": {}, "is_int8": {}, "work": {}, "error": {})",
                       JsonString(layer.type), layer.is_int8, Json(layer.work), Json(layer.error));
  });
  fmt::print(R"({{"samples": {}, "error": {}, "int8_work": {}, "layers": {}}})"
             "\n",
             samples, Json(report.error), Json(report.int8_work), layers);
}

void PrintText(const QuantizeReport& report, size_t samples, const SampleArguments& arguments) {
  fmt::print("{} of {} eligible layers are int8, with {:.1f}% of their multiplications\n",
             std::ranges::count(report.layers, true, &QuantizedLayer::is_int8),
             report.layers.size(), 100 * report.int8_work);
  fmt::print("the error is {} of the {} allowed, given {} sample{}\n", Percent(report.error),
             Percent(arguments.max_error), samples, samples == 1 ? "" : "s");
  Rows rows = {{"layer", "operator", "work", "error alone"}};
  for (const QuantizedLayer& layer : report.layers) {
    if (!layer.is_int8 && layer.error)
      rows.push_back(
          {Printable(layer.name), layer.type, Percent(layer.work), Percent(layer.error)});
  }
  if (rows.size() > 1) {
    fmt::print("kept in floats to meet that:\n");
    PrintTable("<<>>", rows);
  }
  for (const fs::path& file : report.files) fmt::print("wrote {}\n", Printable(os::ToText(file)));
}

void PrintJson(const Comparison& comparison, size_t samples,
               const std::optional<Agreement>& answers) {
  const std::string outputs = JsonObjects(comparison.outputs, [](const ComparedOutput& output) {
    return fmt::format(R"("error": {}, "agreement": {})", Json(output.error),
                       Json(output.agreement));
  });
  const std::string layers = JsonObjects(comparison.layers, [](const ComparedLayer& layer) {
    return fmt::format(R"("type": {}, "error": {}, "added": {})", JsonString(layer.type),
                       Json(layer.error), Json(layer.added));
  });
  fmt::print(R"({{"samples": {}, "baseline_ms": {}, "ms": {}, "outputs": {}, "answers": {}, )"
             R"("layers": {}}})"
             "\n",
             samples, Json(1e3 * comparison.baseline_seconds), Json(1e3 * comparison.seconds),
             outputs,
             answers ? fmt::format(R"({{"unit": "{}", "total": {}, "changed": {}}})", answers->unit,
                                   answers->total, answers->changed)
                     : "null",
             layers);
}

void PrintText(const Comparison& comparison, size_t samples,
               const std::optional<Agreement>& answers) {
  Rows rows = {{"output", "error", "agreement"}};
  for (const ComparedOutput& output : comparison.outputs)
    rows.push_back({Printable(output.name), Percent(output.error), Percent(output.agreement)});
  PrintTable("<>>", rows);
  if (answers) {
    fmt::print("{} of {} {} changed ({})\n", answers->changed, answers->total, answers->unit,
               Percent(1.0 * answers->changed / std::max<int64_t>(answers->total, 1)));
  }
  fmt::print("{:.3f} ms against {:.3f} ms in fp32, or {:.2f}x, as the mean of {} sample{}\n",
             1e3 * comparison.seconds, 1e3 * comparison.baseline_seconds,
             comparison.baseline_seconds / comparison.seconds, samples, samples == 1 ? "" : "s");
  rows = {{"layer", "operator", "adds", "error"}};
  for (const ComparedLayer& layer : comparison.layers) {
    if (layer.added > 0 && rows.size() <= kShownLayers)
      rows.push_back(
          {Printable(layer.name), layer.type, Percent(layer.added), Percent(layer.error)});
  }
  if (rows.size() == 1) return;
  fmt::print("the layers that add most error:\n");
  PrintTable("<<>>", rows);
}

}  // namespace

void RunQuantize(const SampleArguments& arguments) {
  Stages stages;
  const std::vector<Sample> samples = ReadSamples(arguments, stages);
  const QuantizeReport report =
      Quantize(arguments.model, arguments.second, samples,
               {arguments.max_error, arguments.weights, arguments.options, stages.Listener()});
  stages.End();
  arguments.json ? PrintJson(report, samples.size()) : PrintText(report, samples.size(), arguments);
}

void RunCompare(const SampleArguments& arguments) {
  if (arguments.second.empty() && arguments.options.precision == Precision::kFp32)
    Refuse("there is nothing to hold against fp32: name a second model, or give --precision");
  Stages stages;
  const std::vector<Sample> samples = ReadSamples(arguments, stages);
  const Comparison comparison = Compare(arguments.model, arguments.second, samples,
                                        {arguments.weights, arguments.options, stages.Listener()});
  std::optional<Agreement> answers;
  if (!HoldsRequests(arguments.samples)) {
    answers = AnswersOnPictures(arguments.model, arguments.second, arguments.samples,
                                PictureOptionsOf(arguments, stages));
  }
  stages.End();
  arguments.json ? PrintJson(comparison, samples.size(), answers)
                 : PrintText(comparison, samples.size(), answers);
}

}  // namespace skiff::cli

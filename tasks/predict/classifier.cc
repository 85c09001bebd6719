// Picks a classifier's labels, as PaddleClas's Topk, MultiLabelThreshOutput and ThreshOutput do.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "base/os/path.h"
#include "predict/decoder.h"

namespace skiff::tasks {
namespace {

constexpr int kMaxClasses = 1 << 20;

int ClassId(std::string_view text, const std::string& place) {
  int id = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  Check(error == std::errc() && end == text.data() + text.size() && id >= 0 && id < kMaxClasses,
        "{} has '{}' where the number of a class belongs", place, text);
  return id;
}

// The path is that on the maker's machine, so only a file of that name beside the model is read.
// Each line has a class's number, a delimiter and its name.
std::vector<std::string> ReadLabelFile(const Setting& step, const std::filesystem::path& folder) {
  const auto file = folder / os::ToPath(step["class_id_map_file"].TextOr("")).filename();
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return {};
  const std::string delimiter = step["delimiter"].TextOr(" ");
  std::vector<std::string> labels;
  for (const std::string& line : ReadLines(file)) {
    if (line.empty()) continue;
    const size_t end = line.find(delimiter);
    const size_t id = ClassId(std::string_view(line).substr(0, end), os::ToText(file));
    while (labels.size() <= id) labels.push_back(std::to_string(labels.size()));
    if (end != std::string::npos) labels[id] = line.substr(end + delimiter.size());
  }
  return labels;
}

struct Choice {
  int top_k = std::numeric_limits<int>::max();
  float threshold = -std::numeric_limits<float>::infinity();
  std::map<int, float> class_thresholds;
  // If set, the answer is class 1 if its score reaches this, and class 0 otherwise.
  std::optional<float> binary_threshold;
};

// They are one number, a list, or a map from classes with a default.
void ReadThresholds(const Setting& setting, Choice& choice) {
  const auto number = [](const Setting& value) { return static_cast<float>(value.NumberOr(0.5)); };
  if (setting.is_list()) {
    choice.threshold = 0.5;
    for (const Setting& item : setting.Items())
      choice.class_thresholds.emplace(choice.class_thresholds.size(), number(item));
  } else if (setting.is_map()) {
    choice.threshold = number(setting["default"]);
    for (const std::string& key : setting.Keys()) {
      if (key != "default")
        choice.class_thresholds[ClassId(key, setting.path())] = number(setting[key]);
    }
  } else {
    choice.threshold = number(setting);
  }
}

std::vector<Label> Choose(const Choice& choice, const float* scores, int classes) {
  Check(std::none_of(scores, scores + classes, [](float score) { return std::isnan(score); }),
        "the model gave a score that is not a number");
  if (choice.binary_threshold) {
    Check(classes == 2, "ThreshOutput needs 2 scores, but the model gave {}", classes);
    return {scores[1] >= *choice.binary_threshold ? Label{1, "", scores[1]}
                                                  : Label{0, "", 1 - scores[1]}};
  }
  std::vector<int> ids;
  for (int id = 0; id < classes; ++id) {
    const auto own = choice.class_thresholds.find(id);
    if (scores[id] > (own == choice.class_thresholds.end() ? choice.threshold : own->second))
      ids.push_back(id);
  }
  const auto end = ids.begin() + std::min<int64_t>(choice.top_k, std::ssize(ids));
  std::partial_sort(ids.begin(), end, ids.end(), [&](int a, int b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  });
  std::vector<Label> labels;
  for (auto id = ids.begin(); id != end; ++id) labels.push_back({*id, "", scores[*id]});
  return labels;
}

std::string ChosenStep(const Setting& steps) {
  ExpectOnly(steps,
             {"Topk", "MultiLabelThreshOutput", "ThreshOutput", "main_indicator", "SavePreLabel"});
  if (steps["main_indicator"]) return steps["main_indicator"].Text();
  for (const std::string& key : steps.Keys()) {
    if (key != "main_indicator" && key != "SavePreLabel") return key;
  }
  Fail("{} is missing: a classifier needs Topk, MultiLabelThreshOutput or ThreshOutput",
       steps.path());
}

}  // namespace

Decoder MakeClassifier(const Setting& config, const std::filesystem::path& folder,
                       const std::vector<TensorInfo>& outputs, const TaskOptions& options) {
  const std::string name = ChosenStep(config["PostProcess"]);
  const Setting step = config["PostProcess"][name];
  Decoder decoder;
  decoder.labels = step["label_list"] ? step["label_list"].Texts() : ReadLabelFile(step, folder);
  Choice choice;
  if (name == "Topk") {
    ExpectOnly(step, {"topk", "label_list", "class_id_map_file", "delimiter"});
    choice.top_k = step["topk"].IntegerOr(1);
    Check(choice.top_k > 0, "{} is not positive", step["topk"].path());
  } else if (name == "MultiLabelThreshOutput") {
    ExpectOnly(step, {"threshold", "label_list", "class_id_map_file", "delimiter"});
    ReadThresholds(step["threshold"], choice);
  } else {
    Check(name == "ThreshOutput", "{} is a step that Skiff does not know", step.path());
    ExpectOnly(step, {"threshold", "label_0", "label_1", "label_list"});
    choice.binary_threshold = options.threshold.value_or(step["threshold"].NumberOr(0.5));
    if (decoder.labels.empty())
      decoder.labels = {step["label_0"].TextOr("0"), step["label_1"].TextOr("1")};
  }
  choice.top_k = options.top_k.value_or(choice.top_k);
  if (options.threshold) {
    choice.threshold = *options.threshold;
    choice.class_thresholds.clear();
  }

  Check(!outputs.empty() && outputs[0].dtype == DType::kFloat32 && outputs[0].shape.size() >= 2,
        "a classifier gives float32 [images, classes], but this model gives {}", Describe(outputs));
  decoder.decode = [choice](const Outputs& given) {
    const Tensor& scores = given.batch[0];
    const std::vector<int64_t>& shape = scores.shape();
    Check(shape.size() >= 2 && shape[1] <= kMaxClasses && scores.size() == shape[0] * shape[1],
          "a classifier gives one score for each class, but this model gave [{}]",
          fmt::join(shape, ", "));
    TaskResult result;
    result.labels = Choose(choice, given.PartOf<float>(scores), static_cast<int>(shape[1]));
    return result;
  };
  return decoder;
}

}  // namespace skiff::tasks

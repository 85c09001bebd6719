#include "preprocess/steps.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <string>

#include "preprocess/detector_size.h"

namespace skiff::tasks {
namespace {

constexpr Colour kImageNetMean = {0.485, 0.456, 0.406};
constexpr Colour kImageNetDeviation = {0.229, 0.224, 0.225};

constexpr Colour Grey(double level) { return {level, level, level}; }

Colour ColourOr(const Setting& setting, const Colour& absent) {
  if (!setting) return absent;
  const std::array<float, 3> colours = setting.Colours();
  return {colours[0], colours[1], colours[2]};
}

// One number stands for both.
Size WidthFirst(const Setting& setting) {
  const std::vector<Setting> sides = setting.Items();
  Check(sides.size() == 1 || sides.size() == 2, "{} must be one or two sizes", setting.path());
  return {sides.front().Side(), sides.back().Side()};
}

Size HeightFirst(const Setting& setting) {
  const Size size = WidthFirst(setting);
  return {size.height, size.width};
}

std::string Lowered(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

// A filter is given by its name, or by its number in the library.
Filter FilterOf(const Setting& setting, bool is_pillow = false, const char* absent = "bilinear") {
  using enum Filter;
  static const std::map<std::string, Filter> kOpenCv = {
      {"0", kNearest},       {"nearest", kNearest}, {"1", kLinear},    {"linear", kLinear},
      {"bilinear", kLinear}, {"2", kCubic},         {"cubic", kCubic}, {"bicubic", kCubic},
      {"3", kArea},          {"area", kArea},       {"4", kLanczos},   {"lanczos", kLanczos},
      {"lanczos4", kLanczos}};
  static const std::map<std::string, Filter> kPillow = {
      {"0", kPillowNearest},       {"nearest", kPillowNearest},  {"1", kPillowLanczos},
      {"lanczos", kPillowLanczos}, {"lanczos4", kPillowLanczos}, {"2", kPillowLinear},
      {"bilinear", kPillowLinear}, {"3", kPillowCubic},          {"bicubic", kPillowCubic},
      {"4", kPillowBox},           {"box", kPillowBox},          {"5", kPillowHamming},
      {"hamming", kPillowHamming}};
  const auto& filters = is_pillow ? kPillow : kOpenCv;
  const std::string name = setting.TextOr(absent);
  const auto found = filters.find(Lowered(name));
  Check(found != filters.end(), "{} is '{}', an interpolation that Skiff does not know",
        setting.path(), name);
  return found->second;
}

// The factor that brings the shorter side to `shorter`, unless the longer one would pass `longer`.
double FittingFactor(const Canvas& canvas, double shorter, double longer) {
  return std::min(shorter / canvas.shorter(), longer / canvas.longer());
}

// Resizes to fit a size that may lie either way, and then stretches to a multiple of `divisor`.
void ResizeToFit(Recipe& recipe, Filter filter, Size size, int divisor) {
  recipe.Resize(filter, [=](Canvas& canvas) {
    const double factor =
        FittingFactor(canvas, std::min(size.width, size.height), std::max(size.width, size.height));
    for (Axis* axis : {&canvas.across, &canvas.down})
      axis->Resize(std::ceil(std::max(std::nearbyint(axis->extent * factor), 1.0) / divisor) *
                   divisor);
  });
}

// PaddleDetection hands OpenCV one factor for both axes, and tells the model that factor.
void ResizeByOneFactor(Recipe& recipe, Filter filter, double shorter, double longer) {
  recipe.Resize(filter, [=](Canvas& canvas) {
    double factor = shorter / canvas.shorter();
    if (std::nearbyint(factor * canvas.longer()) > longer) factor = longer / canvas.longer();
    for (Axis* axis : {&canvas.across, &canvas.down}) axis->Resize(axis->extent * factor, factor);
  });
}

void ResizeLongerSide(Recipe& recipe, double longer) {
  recipe.Resize(Filter::kLinear, [=](Canvas& canvas) { canvas.Scale(longer / canvas.longer()); });
}

// What a step is read with.
struct Context {
  const Setting& config;
  const Setting& step;
  Recipe& recipe;

  Setting operator[](const std::string& key) const { return step[key]; }
  void Knows(std::initializer_list<std::string_view> known) const { ExpectOnly(step, known); }
};

// The model's declared shape tells whether channels come first.
void Transpose(const Context& step) { step.Knows({"type"}); }

// PaddleClas and PaddleOCR

void DecodeImage(const Context& step) {
  step.Knows({"to_rgb", "img_mode", "channel_first", "to_np", "backend", "ignore_orientation"});
  const std::string mode = step["img_mode"].TextOr(step["to_rgb"].FlagOr(true) ? "RGB" : "BGR");
  Check(mode == "RGB" || mode == "BGR", "{} is '{}', not RGB or BGR", step["img_mode"].path(),
        mode);
  if ((mode == "BGR") != step.recipe.is_bgr()) step.recipe.SwapRedAndBlue();
}

void ResizeImage(const Context& step) {
  step.Knows({"size", "resize_short", "interpolation", "backend", "return_numpy"});
  const std::string backend = Lowered(step["backend"].TextOr("cv2"));
  Check(backend == "cv2" || backend == "pil", "{} is '{}', not cv2 or pil", step["backend"].path(),
        backend);
  const Filter filter = FilterOf(step["interpolation"], backend == "pil");
  if (step["resize_short"].IntegerOr(0) <= 0) {
    step.recipe.ResizeTo(filter, WidthFirst(step["size"]));
    return;
  }
  const double shorter = step["resize_short"].Side();
  step.recipe.Resize(filter, [=](Canvas& canvas) { canvas.Scale(shorter / canvas.shorter()); });
}

void CropImage(const Context& step) {
  step.Knows({"size"});
  step.recipe.CropCentre(step["size"] ? WidthFirst(step["size"]) : Size{224, 224});
}

void NormalizeImage(const Context& step) {
  step.Knows({"scale", "mean", "std", "order", "channel_num"});
  Check(step["channel_num"].IntegerOr(3) == 3, "{} is not 3", step["channel_num"].path());
  step.recipe.Normalize(step["scale"].NumberOr(1 / 255.0), ColourOr(step["mean"], kImageNetMean),
                        ColourOr(step["std"], kImageNetDeviation));
}

void ResizeForTextDetector(const Context& step) {
  // PaddleX has this default for a detector by itself, and another in its OCR pipeline.
  const DetectorSize rule = ReadDetectorSize(step.step, {.max_side = 960});
  step.recipe.Resize(Filter::kLinear, [=](Canvas& canvas) {
    const Size size = rule.For(canvas.across.extent, canvas.down.extent);
    canvas.across.Resize(size.width);
    canvas.down.Resize(size.height);
  });
}

// Scales a line to the height and pads it to the width. A longer one is squeezed to `most_width`.
void ResizeLine(Recipe& recipe, Size size, int most_width) {
  recipe.Resize(Filter::kLinear, [=](Canvas& canvas) {
    const double width =
        size.height * (static_cast<double>(canvas.across.extent) / canvas.down.extent);
    canvas.across.Resize(
        std::min<double>(width < size.width ? std::ceil(width) : std::floor(width), most_width));
    canvas.down.Resize(size.height);
  });
  recipe.Normalize(1 / 255.0, Grey(0.5), Grey(0.5));
  recipe.Pad(Grey(0), [=](Canvas& canvas) {
    canvas.PadTo(std::max(canvas.across.extent, size.width), size.height);
  });
}

void ResizeForTextRecognizer(const Context& step) {
  // All but the first are for training.
  step.Knows({"image_shape", "eval_mode", "infer_mode", "character_dict_path", "padding"});
  ResizeLine(step.recipe, LineSizeOf(step.step), 3200);
}

void ResizeForLineClassifier(const Context& step) {
  step.Knows({"image_shape"});
  const Size size = LineSizeOf(step.step);
  ResizeLine(step.recipe, size, size.width);
}

void ResizeTable(const Context& step) {
  step.Knows({"max_len", "resize_bboxes"});
  ResizeLongerSide(step.recipe, step["max_len"].Side());
}

void PadTable(const Context& step) {
  step.Knows({"size"});
  step.recipe.PadTo(Grey(0), HeightFirst(step["size"]));
}

// PaddleDetection

void DetectionResize(const Context& step) {
  step.Knows({"type", "target_size", "keep_ratio", "interp"});
  const bool is_for_paddlex = IsForPaddleX(step.config);
  const Size size = HeightFirst(step["target_size"]);
  const Filter filter = FilterOf(step["interp"], false, is_for_paddlex ? "cubic" : "linear");
  if (!step["keep_ratio"].FlagOr(!is_for_paddlex)) {
    step.recipe.ResizeTo(filter, size);
  } else if (is_for_paddlex) {
    ResizeToFit(step.recipe, filter, size, 1);
  } else {
    ResizeByOneFactor(step.recipe, filter, std::min(size.width, size.height),
                      std::max(size.width, size.height));
  }
}

void OldDetectionResize(const Context& step) {
  step.Knows({"type", "target_size", "max_size", "interp", "use_cv2", "image_shape", "resize_box"});
  const int side = step["target_size"].Side();
  const int most = step["max_size"].IntegerOr(0) == 0 ? 0 : step["max_size"].Side();
  const Filter filter = FilterOf(step["interp"], !step["use_cv2"].FlagOr(true), "1");
  const std::string arch = step.config["arch"].TextOr("");
  if (most > 0 && (arch == "RCNN" || arch == "RetinaNet" || arch == "FCOS" || arch == "SOLOv2")) {
    ResizeByOneFactor(step.recipe, filter, side, most);
  } else {
    step.recipe.ResizeTo(filter, {side, side});
  }
  if (most > 0 && step["image_shape"]) step.recipe.PadTo(Grey(0), {most, most});
}

void DetectionNormalize(const Context& step) {
  step.Knows({"type", "mean", "std", "is_scale", "norm_type", "is_channel_first"});
  const std::string type = step["norm_type"].TextOr("mean_std");
  Check(type == "mean_std" || type == "none", "{} is '{}', not mean_std or none",
        step["norm_type"].path(), type);
  const double scale = step["is_scale"].FlagOr(true) ? 1 / 255.0 : 1;
  // PaddleX applies the mean and the deviation whatever the type says.
  if (type == "none" && !(IsForPaddleX(step.config) && step["mean"])) {
    step.recipe.Normalize(scale, Grey(0), Grey(1));
  } else {
    step.recipe.Normalize(scale, ColourOr(step["mean"], kImageNetMean),
                          ColourOr(step["std"], kImageNetDeviation));
  }
}

void Permute(const Context& step) {
  step.Knows({"type", "to_bgr", "channel_first"});
  if (step["to_bgr"].FlagOr(false)) step.recipe.SwapRedAndBlue();
}

void DetectionPad(const Context& step) {
  step.Knows({"type", "size", "fill_value"});
  step.recipe.PadTo(ColourOr(step["fill_value"], Grey(IsForPaddleX(step.config) ? 127.5 : 114)),
                    HeightFirst(step["size"]));
  step.recipe.ToFloats();
}

void PadStride(const Context& step) {
  step.Knows({"type", "stride"});
  const int absent = IsForPaddleX(step.config) ? 32 : 0;
  if (step["stride"].IntegerOr(absent) > 0) step.recipe.PadToStride(step["stride"].SideOr(absent));
}

void LetterBox(const Context& step) {
  step.Knows({"type", "target_size"});
  const Size size = HeightFirst(step["target_size"]);
  step.recipe.Resize(Filter::kArea, [=](Canvas& canvas) {
    const double factor = std::min(static_cast<double>(size.width) / canvas.across.extent,
                                   static_cast<double>(size.height) / canvas.down.extent);
    canvas.Scale(factor);
    canvas.across.scale = canvas.down.scale = factor;
  });
  const auto centre = [=](Canvas& canvas) {
    canvas.across.Window((canvas.across.extent - size.width) / 2, size.width);
    canvas.down.Window((canvas.down.extent - size.height) / 2, size.height);
  };
  step.recipe.Pad(Grey(128), centre, size);
}

// Puts the point `centre` of the picture at the middle of `extent` pixels. Here a pixel's centre
// has whole coordinates. The model is told nothing, since it works this out for itself.
void Warp(Axis& axis, double centre, double step, int extent) {
  const double start = centre + 0.5 - (extent / 2.0 + 0.5) * step;
  const auto pixel_at = [&](double position) {
    return static_cast<int>(std::clamp<double>(std::round((position - start) / step), 0, extent));
  };
  const int end = pixel_at(axis.first + axis.count);
  axis.first = pixel_at(axis.first);
  axis.count = end - axis.first;
  axis.origin = axis.ToPicture(start);
  axis.step *= step;
  axis.extent = extent;
}

void WarpAffine(const Context& step) {
  // The last three are for training.
  step.Knows({"type", "keep_res", "pad", "input_h", "input_w", "scale", "shift", "down_ratio"});
  step.recipe.SwapRedAndBlue();
  if (step["keep_res"].FlagOr(IsForPaddleX(step.config))) {
    const int low_bits = step["pad"].SideOr(31);
    step.recipe.Pad(Grey(0), [=](Canvas& canvas) {
      for (Axis* axis : {&canvas.across, &canvas.down}) {
        const int extent = (axis->extent | low_bits) + 1;
        axis->Window(axis->extent / 2 - extent / 2, extent);
      }
    });
    return;
  }
  const Size size = {step["input_w"].SideOr(512), step["input_h"].SideOr(512)};
  step.recipe.Resize(Filter::kLinear, [=](Canvas& canvas) {
    const double pixels = static_cast<double>(canvas.longer()) / size.width;
    Warp(canvas.across, canvas.across.extent / 2.0, pixels, size.width);
    Warp(canvas.down, canvas.down.extent / 2.0, pixels, size.height);
  });
  step.recipe.PadTo(Grey(0), size);
}

// PaddleSeg

void SegResize(const Context& step) {
  step.Knows({"type", "target_size", "keep_ratio", "size_divisor", "interp"});
  const bool is_for_paddlex = IsForPaddleX(step.config);
  const Setting target = step["target_size"];
  if (is_for_paddlex && !target.is_list() && target.IntegerOr(-1) == -1) return;
  const Size size = target ? WidthFirst(target) : Size{512, 512};
  const int divisor = step["size_divisor"].SideOr(is_for_paddlex ? 32 : 1);
  const Filter filter = FilterOf(step["interp"]);
  const auto raised = [&](int side) { return (side + divisor - 1) / divisor * divisor; };
  if (step["keep_ratio"].FlagOr(is_for_paddlex)) {
    ResizeToFit(step.recipe, filter, size, divisor);
  } else {
    step.recipe.ResizeTo(filter, {raised(size.width), raised(size.height)});
  }
}

void ResizeByLong(const Context& step) {
  step.Knows({"type", "long_size"});
  ResizeLongerSide(step.recipe, step["long_size"].Side());
}

void ResizeByShort(const Context& step) {
  step.Knows({"type", "short_size", "max_size"});
  const double shorter = step["short_size"].Side();
  const double most = step["max_size"].NumberOr(1e10);
  step.recipe.Resize(Filter::kLinear, [=](Canvas& canvas) {
    const double allowed = std::floor(most / canvas.longer() * canvas.shorter());
    canvas.Scale(std::clamp(allowed, 1.0, shorter) / canvas.shorter());
  });
}

void LimitLong(const Context& step) {
  step.Knows({"type", "min_long", "max_long"});
  const double least = step["min_long"].SideOr(1);
  const double most = step["max_long"] ? step["max_long"].Side() : 1e10;
  Check(least <= most, "{} is over max_long", step["min_long"].path());
  step.recipe.Resize(Filter::kLinear, [=](Canvas& canvas) {
    canvas.Scale(std::clamp<double>(canvas.longer(), least, most) / canvas.longer());
  });
}

void SegNormalize(const Context& step) {
  step.Knows({"type", "mean", "std"});
  step.recipe.Normalize(1 / 255.0, ColourOr(step["mean"], Grey(0.5)),
                        ColourOr(step["std"], Grey(0.5)));
}

void Padding(const Context& step) {
  step.Knows({"type", "target_size", "im_padding_value", "label_padding_value"});
  step.recipe.PadTo(ColourOr(step["im_padding_value"], Grey(127.5)),
                    WidthFirst(step["target_size"]));
}

void PaddingByAspectRatio(const Context& step) {
  step.Knows({"type", "aspect_ratio", "im_padding_value", "label_padding_value"});
  const double ratio = step["aspect_ratio"].NumberOr(1);
  Check(ratio >= 0.01 && ratio <= 100, "{} is not from 0.01 to 100", step["aspect_ratio"].path());
  step.recipe.Pad(ColourOr(step["im_padding_value"], Grey(127.5)), [=](Canvas& canvas) {
    const auto at_least = [](const Axis& axis, double pixels) {
      return static_cast<int>(std::clamp<double>(pixels, axis.extent, 1e9));
    };
    canvas.PadTo(at_least(canvas.across, canvas.down.extent * ratio),
                 at_least(canvas.down, canvas.across.extent / ratio));
  });
}

using Readers = std::map<std::string, void (*)(const Context&)>;

Readers ReadersOf(Suite suite) {
  switch (suite) {
    case Suite::kClas:
      return {{"DecodeImage", DecodeImage},
              {"ResizeImage", ResizeImage},
              {"CropImage", CropImage},
              {"NormalizeImage", NormalizeImage},
              {"ToCHWImage", Transpose}};
    case Suite::kDetection:
      return {{"Resize", DetectionResize}, {"LetterBoxResize", LetterBox},
              {"WarpAffine", WarpAffine},  {"Pad", DetectionPad},
              {"PadStride", PadStride},    {"NormalizeImage", DetectionNormalize},
              {"Permute", Permute}};
    case Suite::kOldDetection:
      return {{"Resize", OldDetectionResize},
              {"PadStride", PadStride},
              {"Normalize", DetectionNormalize},
              {"Permute", Permute}};
    case Suite::kSeg:
      return {{"Resize", SegResize},
              {"ResizeByLong", ResizeByLong},
              {"ResizeByShort", ResizeByShort},
              {"LimitLong", LimitLong},
              {"Padding", Padding},
              {"PaddingByAspectRatio", PaddingByAspectRatio},
              {"Normalize", SegNormalize}};
    default:
      return {{"DecodeImage", DecodeImage},
              {"DetResizeForTest", ResizeForTextDetector},
              {"RecResizeImg", ResizeForTextRecognizer},
              {"ResizeTableImage", ResizeTable},
              {"PaddingTableImage", PadTable},
              {"NormalizeImage", NormalizeImage},
              {"ClsResizeImg", ResizeForLineClassifier}};
  }
}

Setting StepList(const Setting& config, Suite suite) {
  if (suite == Suite::kSeg) return config["Deploy"]["transforms"];
  if (suite == Suite::kDetection || suite == Suite::kOldDetection) return config["Preprocess"];
  return config["PreProcess"]["transform_ops"];
}

}  // namespace

Suite SuiteOf(const Setting& config) {
  if (config["Deploy"]) return Suite::kSeg;
  if (config["Preprocess"]) {
    const bool is_old = config["use_python_inference"] || config["with_background"];
    return is_old ? Suite::kOldDetection : Suite::kDetection;
  }
  if (!config["PreProcess"]) return Suite::kNone;
  return config["PostProcess"]["name"] ? Suite::kOcr : Suite::kClas;
}

bool IsForPaddleX(const Setting& config) {
  return static_cast<bool>(config["Global"]["model_name"]);
}

Recipe ReadRecipe(const Setting& config) {
  const Suite suite = SuiteOf(config);
  Check(suite != Suite::kNone, "{} it lists no pre-processing steps", config.path());
  const Setting list = StepList(config, suite);
  const std::vector<Step> steps = suite == Suite::kOcr ? OcrStepsOf(config) : StepsOf(list);
  Check(!steps.empty(), "{} lists no steps", list.path());
  return ReadRecipe(config, suite, steps);
}

Recipe ReadRecipe(const Setting& config, Suite suite, const std::vector<Step>& steps) {
  Recipe recipe;
  if (suite == Suite::kSeg && !IsForPaddleX(config)) recipe.ToFloats();
  const Readers readers = ReadersOf(suite);
  for (const Step& step : steps) {
    const auto found = readers.find(step.name);
    Check(found != readers.end(), "{} has the step '{}', which Skiff does not know",
          StepList(config, suite).path(), step.name);
    found->second({config, step.settings, recipe});
  }
  return recipe;
}

std::vector<Step> OcrStepsOf(const Setting& config) {
  std::vector<Step> steps;
  for (const auto& [name, settings] : StepsOf(StepList(config, Suite::kOcr))) {
    if (name == "KeepKeys" || name == "ToCHWImage" || name == "TableBoxEncode" ||
        name.ends_with("LabelEncode"))
      continue;
    steps.push_back({name == "SVTRRecResizeImg" ? "RecResizeImg" : name, settings});
  }
  return steps;
}

Size LineSizeOf(const Setting& step) {
  const std::vector<Setting> shape = step["image_shape"].Items();
  Check(shape.size() == 3, "{} must be three sizes", step["image_shape"].path());
  return {shape[2].Side(), shape[1].Side()};
}

}  // namespace skiff::tasks

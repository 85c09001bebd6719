#include "skiff/image_inputs.h"

#include <algorithm>

#include "predict/decoder.h"
#include "predict/feeds.h"
#include "preprocess/preprocessing.h"
#include "preprocess/steps.h"

namespace skiff {
namespace tasks {
namespace {

struct Layout {
  explicit Layout(const TensorInfo& input) {
    const std::vector<int64_t>& shape = input.shape;
    Check(input.dtype == DType::kFloat32 && shape.size() == 4,
          "an image needs a float32 input of rank 4, but '{}' is {}", input.name,
          Describe({input}));
    const auto counts_channels = [](int64_t extent) { return extent == 1 || extent == 3; };
    channels_last = !counts_channels(shape[1]) && counts_channels(shape[3]);
    channels = channels_last ? shape[3] : shape[1] < 0 ? 3 : shape[1];
    Check(counts_channels(channels), "an image has 1 or 3 channels, but '{}' is {}", input.name,
          Describe({input}));
    height = shape[channels_last ? 1 : 2];
    width = shape[channels_last ? 2 : 3];
  }

  bool channels_last;
  int64_t channels;
  int64_t height;
  int64_t width;
};

Colour PerChannel(const std::vector<float>& values, double absent, int64_t channels,
                  const char* name) {
  if (values.empty()) return {absent, absent, absent};
  Check(values.size() == 1 || std::ssize(values) == channels,
        "the {} has {} values, but the input has {} channels", name, values.size(), channels);
  return {values[0], values[1 % values.size()], values[2 % values.size()]};
}

// Returns nothing if the model has no file that lists steps.
std::optional<Recipe> OwnRecipe(const Model& model) {
  if (model.files().empty()) return std::nullopt;
  try {
    const Setting config = ReadConfig(model.files().front());
    return SuiteOf(config) == Suite::kNone ? std::nullopt : std::optional(ReadRecipe(config));
  } catch (const Error& error) {
    Fail("{}. To do without that file, give both a size and a mean", error.what());
  }
}

Recipe RecipeFor(const Model& model, const Layout& layout, const ImageInputOptions& options) {
  const bool has_size = options.width != 0 || options.height != 0;
  const bool has_arithmetic = !options.mean.empty() || !options.deviation.empty();
  const std::optional<Recipe> own = has_size && has_arithmetic ? std::nullopt : OwnRecipe(model);
  Recipe recipe = own.value_or(Recipe());
  if (has_arithmetic) recipe = recipe.WithoutArithmetic();
  if (options.bgr && !recipe.is_bgr()) recipe.SwapRedAndBlue();
  if (has_arithmetic || !own) {
    const Colour deviation = PerChannel(options.deviation, 1, layout.channels, "deviation");
    Check(std::ranges::count(deviation, 0.0) == 0, "the deviation cannot be zero");
    recipe.Normalize(1 / 255.0, PerChannel(options.mean, 0, layout.channels, "mean"), deviation);
  }
  if (!has_size) return recipe.FittedTo(layout.width, layout.height);
  Check(options.width > 0 && options.height > 0, "an image cannot have {} by {} pixels",
        options.width, options.height);
  return recipe.WithoutMoves().FittedTo(options.width, options.height);
}

// `planes` is [1, 3, height, width].
Tensor Arrange(const Tensor& planes, const Layout& layout, bool is_bgr) {
  if (layout.channels == 3 && !layout.channels_last) return planes;
  const int64_t height = planes.shape()[2];
  const int64_t width = planes.shape()[3];
  const int64_t pixels = height * width;
  Tensor image(DType::kFloat32, layout.channels_last
                                    ? std::vector<int64_t>{1, height, width, layout.channels}
                                    : std::vector<int64_t>{1, 1, height, width});
  auto* out = image.data<float>();
  for (const auto* in = planes.data<float>(); in != planes.data<float>() + pixels; ++in) {
    if (layout.channels == 3) {
      for (int c = 0; c < 3; ++c) *out++ = in[c * pixels];
    } else {
      // This is the luma of BT.601.
      const float red = in[is_bgr ? 2 * pixels : 0];
      *out++ = red + 0.587F * (in[pixels] - red) + 0.114F * (in[is_bgr ? 0 : 2 * pixels] - red);
    }
  }
  return image;
}

}  // namespace
}  // namespace tasks

std::vector<Tensor> ImageInputs(const Model& model, size_t input, const Image& picture,
                                const ImageInputOptions& options) {
  const std::vector<TensorInfo>& declared = model.inputs();
  tasks::Check(input < declared.size(), "the model has no input {}", input);
  const tasks::Layout layout(declared[input]);
  const tasks::Recipe recipe = tasks::RecipeFor(model, layout, options);
  const tasks::Preprocessing preprocessing(recipe);

  Image prepared = picture;
  tasks::Placement placement = preprocessing.Prepare(prepared);
  placement.region.picture = prepared.tensor();
  Tensor planes(DType::kFloat32, {1, 3, placement.height, placement.width});
  SampleRegions({placement.region}, preprocessing.sampling(), planes);

  const tasks::Canvas canvas = preprocessing.Trace(picture.width(), picture.height());
  std::vector<Tensor> inputs;
  inputs.reserve(declared.size());
  for (const TensorInfo& other : declared)
    inputs.push_back(tasks::SizeInput(other, picture, canvas));
  inputs[input] = tasks::Arrange(planes, layout, recipe.is_bgr());
  return inputs;
}

}  // namespace skiff

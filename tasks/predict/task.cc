#include "skiff/task.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/os/path.h"
#include "file_log.h"
#include "predict/decoder.h"
#include "predict/feeds.h"
#include "preprocess/preprocessing.h"
#include "preprocess/steps.h"
#include "run/image_model.h"
#include "run/job.h"

namespace skiff {
namespace tasks {
namespace {

// A batch on a device has up to this many pixels: 80 images of 224 by 224, or 10 of 640 by 640.
constexpr int64_t kBatchPixels = int64_t{1} << 22;

Setting ReadTaskConfig(const std::filesystem::path& model) {
  std::error_code error;
  Check(std::filesystem::exists(model, error), "cannot open '{}': {}", os::ToText(model),
        error ? error.message() : "No such file or directory");
  const Setting config = ReadConfig(model);
  Check(static_cast<bool>(config),
        "{} has no inference.yml, infer_cfg.yml or deploy.yaml, which would say how to prepare a "
        "picture and read the outputs. Copy it there from the export. OCR models are run with "
        "`skiff ocr`, and `skiff run` gives any model's tensors",
        os::ToText(FolderOf(model)));
  Check(SuiteOf(config) != Suite::kOcr,
        "{} is a model of PaddleOCR, not a classifier, a detector of objects or a segmenter: read "
        "text with `skiff ocr`",
        os::ToText(FolderOf(model)));
  return config;
}

Model Load(const std::filesystem::path& path, const TaskOptions& options) {
  Check(options.top_k.value_or(1) > 0, "top_k is {}, but it must be positive",
        options.top_k.value_or(1));
  Check(!std::isnan(options.threshold.value_or(0)), "the threshold is not a number");
  Options engine = options.engine;
  engine.best_class = false;
  return Model::Load(path, engine);
}

int FindImageInput(const Model& model) {
  const std::vector<TensorInfo>& inputs = model.inputs();
  const auto image = std::ranges::find_if(inputs, [](const TensorInfo& input) {
    return input.dtype == DType::kFloat32 && input.shape.size() == 4 &&
           (input.shape[1] == 3 || input.shape[1] < 0);
  });
  Check(image != inputs.end(), "the model takes no float32 [images, 3, height, width], but {}",
        Describe(inputs));
  for (const TensorInfo& input : inputs) {
    Check(&input == &*image || SizeInput(input, Image(1, 1), {1, 1}).defined(),
          "Skiff does not know what the model wants in its input '{}', {}", input.name,
          Describe({input}));
  }
  return static_cast<int>(image - inputs.begin());
}

Decoder MakeDecoder(const Setting& config, const std::filesystem::path& path, const Model& model,
                    const TaskOptions& options) {
  switch (SuiteOf(config)) {
    case Suite::kClas:
      return MakeClassifier(config, FolderOf(path), model.outputs(), options);
    case Suite::kSeg:
      Check(!options.top_k && !options.threshold,
            "top_k and threshold do not apply to a segmenter, which gives each pixel a class");
      return MakeSegmenter(config, model.outputs());
    default:
      return MakeDetector(config, model.inputs(), model.outputs(), options);
  }
}

BatchPolicy PolicyFor(const Model& model, int image_input, const Decoder& decoder) {
  if (!RunsOnDevice(model.options()) || decoder.parts == Decoder::Parts::kUnknown ||
      model.inputs()[image_input].shape[0] >= 0 || model.has_buffers())
    return {};
  const bool merges =
      decoder.parts == Decoder::Parts::kCounted || Session(model).keeps_rows_apart();
  return {.budget = merges ? kBatchPixels : 0};
}

}  // namespace

std::string Describe(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> texts;
  texts.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors)
    texts.push_back(fmt::format("{} [{}]", NameOf(tensor.dtype), fmt::join(tensor.shape, ", ")));
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace tasks

struct Task::Impl {
  Impl(const std::filesystem::path& path, const TaskOptions& options)
      : config(tasks::ReadTaskConfig(path)),
        recipe(tasks::ReadRecipe(config)),
        model(tasks::Load(path, options)),
        image_input(tasks::FindImageInput(model)),
        preprocessing(recipe.FittedTo(model.inputs()[image_input].shape[3],
                                      model.inputs()[image_input].shape[2])),
        decoder(tasks::MakeDecoder(config, path, model, options)),
        slots(tasks::MakeSlots(model)),
        runner(model, image_input, preprocessing.sampling(), slots,
               tasks::PolicyFor(model, image_input, decoder)) {}

  void Name(Label& label) const {
    const bool is_listed = label.id >= 0 && label.id < std::ssize(decoder.labels);
    label.name = is_listed ? decoder.labels[label.id] : std::to_string(label.id);
  }

  // The file is read first, so that a step that is unknown is refused before the model loads.
  tasks::Setting config;
  tasks::Recipe recipe;
  Model model;
  int image_input;
  tasks::Preprocessing preprocessing;
  tasks::Decoder decoder;
  std::shared_ptr<tasks::Slots> slots;
  tasks::ImageModel runner;
  std::vector<std::filesystem::path> files;
};

Task::Task(const std::filesystem::path& model, const TaskOptions& options) {
  tasks::FileLog log;
  const auto impl = std::make_shared<Impl>(model, options);
  tasks::FileLog::Note(impl->model.files());
  impl->files = log.files();
  impl_ = impl;
}

const std::vector<std::filesystem::path>& Task::files() const { return impl_->files; }

TaskKind Task::kind() const { return impl_->decoder.kind; }

const std::vector<std::string>& Task::labels() const { return impl_->decoder.labels; }

TaskResult Task::Predict(const Image& picture, const ShouldStop& should_stop) const {
  const tasks::Call call(should_stop);
  tasks::Outputs outputs;
  outputs.picture_width = picture.width();
  outputs.picture_height = picture.height();
  outputs.canvas = impl_->preprocessing.Trace(picture.width(), picture.height());

  Image prepared = picture;
  const tasks::Placement placement = impl_->preprocessing.Prepare(prepared);
  const std::shared_ptr<const Tensor> uploaded = impl_->runner.Upload(prepared);
  tasks::ImageRequest request;
  request.region = placement.region;
  request.region.picture = *uploaded;
  request.width = placement.width;
  request.height = placement.height;
  const std::vector<TensorInfo>& inputs = impl_->model.inputs();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (i != impl_->image_input)
      request.others.push_back(tasks::SizeInput(inputs[i], picture, outputs.canvas));
  }
  request.take = [&](const std::vector<Tensor>& batch, int index, int count) {
    // Throwing here has the pictures run again one by one.
    tasks::Check(count == 1 || std::ranges::any_of(batch,
                                                   [&](const Tensor& output) {
                                                     return !output.shape().empty() &&
                                                            output.shape()[0] == count;
                                                   }),
                 "no output has one part for each of the {} images", count);
    outputs.batch = batch;
    outputs.index = index;
    outputs.count = count;
  };
  impl_->runner.Run(call, {&request, 1});

  TaskResult result = impl_->decoder.decode(outputs);
  result.kind = kind();
  for (Label& label : result.labels) impl_->Name(label);
  for (Box& box : result.boxes) impl_->Name(box.label);
  return result;
}

void Task::Predict(const std::vector<Input>& inputs,
                   const std::function<void(const Page&, const TaskResult&)>& deliver,
                   const JobOptions& options) const {
  const auto work = [&](const Image& picture, const ShouldStop& should_stop) -> tasks::Delivery {
    return [&deliver, result = Predict(picture, should_stop)](const Page& page) {
      deliver(page, result);
    };
  };
  TaskResult empty;
  empty.kind = kind();
  tasks::RunJob(inputs, options, concurrency(), work,
                [&](const Page& page) { deliver(page, empty); });
}

int Task::concurrency() const {
  // A device is fed by all cores, which decode pictures while others wait in its batches.
  return tasks::RunsOnDevice(impl_->model.options())
             ? 2 * AvailableThreads() + impl_->slots->count()
             : impl_->slots->count();
}

}  // namespace skiff

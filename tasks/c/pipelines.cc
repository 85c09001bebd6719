// The C API's pipelines, and their calls.
#include <atomic>
#include <optional>
#include <span>
#include <utility>

#include "base/os/path.h"
#include "c/boundary.h"

struct SkiffPipeline {
  std::variant<skiff::Ocr, skiff::Task> native;
};

using namespace skiff;
using namespace skiff::tasks;

namespace {

const char* OrEmpty(const char* text) { return text ? text : ""; }

template <typename T>
std::optional<T> Optional(const T* value) {
  return value ? std::optional(*value) : std::nullopt;
}

Options ToOptions(const SkiffEngineOptions* given) {
  const SkiffEngineOptions read = ReadOptions(given, "SkiffEngineOptions");
  return {.device = ToEnum(read.device, Device::kReference, "device"),
          .precision = ToEnum(read.precision, Precision::kBf16, "precision"),
          .threads = read.threads,
          .optimize = read.no_optimize == 0,
          .gpu = read.gpu,
          .cores = ToEnum(read.cores, Cores::kFastest, "choice of cores"),
          .cache_folder = OrEmpty(read.cache_folder)};
}

Input ToInput(const SkiffInput& input) {
  Check((input.path ? 1 : 0) + (input.document ? 1 : 0) + (input.image ? 1 : 0) == 1,
        "an input must have exactly one of a path, a document and an image");
  if (input.path != nullptr) return os::ToPath(input.path);
  if (input.document != nullptr) return input.document->document;
  return input.image->image;
}

template <typename... Arguments>
auto Apply(const Ocr& ocr, const Arguments&... arguments) {
  return ocr.Read(arguments...);
}

template <typename... Arguments>
auto Apply(const Task& task, const Arguments&... arguments) {
  return task.Predict(arguments...);
}

// Calls `work` with the caller's function. The library throws the same error whatever ended a call,
// so this tells a stop from a failure.
template <typename Work>
auto Stoppable(const SkiffRunOptions& options, const Work& work) {
  std::atomic<bool> has_stopped = false;
  const auto ask = [&] {
    if (options.should_stop(options.context) != 0) has_stopped = true;
    return has_stopped.load();
  };
  try {
    return work(options.should_stop ? ShouldStop(ask) : ShouldStop());
  } catch (const Error&) {
    if (has_stopped) throw StoppedByCaller();
    throw;
  }
}

}  // namespace

SkiffStatus SkiffOcrCreate(const SkiffOcrOptions* options, SkiffPipeline** pipeline) {
  return Create(pipeline, [&] {
    const SkiffOcrOptions read = ReadOptions(options, "SkiffOcrOptions");
    return Ocr({os::ToPath(&Required(read.detector, "detector")),
                os::ToPath(&Required(read.recognizer, "recognizer")),
                os::ToPath(OrEmpty(read.line_orientation)),
                os::ToPath(OrEmpty(read.page_orientation)), os::ToPath(OrEmpty(read.keys))},
               {.engine = ToOptions(read.engine),
                .max_side = read.max_side != 0 ? std::optional(read.max_side) : std::nullopt,
                .pixel_threshold = Optional(read.pixel_threshold),
                .box_threshold = Optional(read.box_threshold),
                .unclip_ratio = Optional(read.unclip_ratio),
                .min_score = Optional(read.min_score).value_or(OcrOptions().min_score),
                .words = read.words != 0});
  });
}

SkiffStatus SkiffTaskCreate(const SkiffTaskOptions* options, SkiffPipeline** pipeline) {
  return Create(pipeline, [&] {
    const SkiffTaskOptions read = ReadOptions(options, "SkiffTaskOptions");
    return Task(os::ToPath(&Required(read.model, "model")),
                {.engine = ToOptions(read.engine),
                 .top_k = Optional(read.top_k),
                 .threshold = Optional(read.threshold)});
  });
}

void SkiffPipelineDestroy(SkiffPipeline* pipeline) { delete pipeline; }

int SkiffPipelineKind(const SkiffPipeline* pipeline) {
  const Task* task = pipeline ? std::get_if<Task>(&pipeline->native) : nullptr;
  return task ? kSkiffClassifier + static_cast<int>(task->kind()) : kSkiffOcr;
}

int SkiffPipelineConcurrency(const SkiffPipeline* pipeline) {
  if (pipeline == nullptr) return 0;
  return std::visit([](const auto& native) { return native.concurrency(); }, pipeline->native);
}

const char* SkiffPipelineLabel(const SkiffPipeline* pipeline, int id) {
  const Task* task = pipeline ? std::get_if<Task>(&pipeline->native) : nullptr;
  if (task == nullptr || id < 0 || id >= std::ssize(task->labels())) return nullptr;
  return task->labels()[id].c_str();
}

SkiffStatus SkiffRun(const SkiffPipeline* pipeline, const SkiffImage* picture,
                     const SkiffRunOptions* options, SkiffResult** result) {
  return Guard([&] {
    Required(result, "result") = nullptr;
    const Image& image = Required(picture, "picture").image;
    const auto run = [&](const auto& native) {
      *result = new SkiffResult(
          Stoppable(ReadOptions(options, "SkiffRunOptions"),
                    [&](const ShouldStop& ask) { return Apply(native, image, ask); }));
    };
    std::visit(run, Required(pipeline, "pipeline").native);
  });
}

SkiffStatus SkiffRunAll(const SkiffPipeline* pipeline, const SkiffInput* inputs, size_t count,
                        const SkiffRunOptions* options,
                        int (*deliver)(const SkiffPage* page, void* context), void* context) {
  return Guard([&] {
    Check(deliver != nullptr, "'deliver' is NULL");
    Check(inputs != nullptr || count == 0, "'inputs' is NULL");
    const SkiffRunOptions read = ReadOptions(options, "SkiffRunOptions");
    std::vector<Input> list;
    for (const SkiffInput& input : std::span(inputs, count)) list.push_back(ToInput(input));

    const auto hand_over = [&](const Page& page, const auto& native_result) {
      const SkiffImage image = {page.image};
      const SkiffResult result(native_result);
      SkiffPage given = {page.file.c_str(), page.input, page.number, page.pages, page.progress};
      if (page.error.empty()) {
        given.image = &image;
        given.result = &result;
      } else {
        given.error = page.error.c_str();
      }
      if (deliver(&given, context) != 0) throw StoppedByCaller();
    };
    const auto run = [&](const auto& native) {
      Stoppable(read, [&](const ShouldStop& ask) {
        Apply(native, list, hand_over, JobOptions{ToDocumentOptions(read.documents), ask});
      });
    };
    std::visit(run, Required(pipeline, "pipeline").native);
  });
}

// Binds Ocr and Task, and the flag that stops their calls. skiff/_pipeline.py wraps them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <memory>
#include <sstream>
#include <thread>
#include <variant>

#include "interpreter.h"
#include "tasks/stop.h"
#include "tasks/tasks.h"

namespace skiff::python {
namespace {

using namespace nb::literals;
using Clock = std::chrono::steady_clock;
using Path = std::filesystem::path;

// Decides when one call must end, on whichever of its threads asks.
class Watch {
 public:
  Watch(const Stop* stop, double seconds) : stop_(stop), seconds_(seconds) {}

  bool ShouldStopNow() {
    if (stop_ != nullptr && stop_->IsSet()) return true;
    const Clock::time_point now = Clock::now();
    if (IsLate(now)) return true;
    // Looking for signals takes the GIL, which may mean a wait for another thread.
    if (std::this_thread::get_id() != caller_ || now < next_look_) return false;
    next_look_ = now + kBetweenLooks;
    return IsInterrupted();
  }

  // The library throws the same error whatever stopped it.
  void ThrowIfEnded() const {
    if (stop_ != nullptr && stop_->IsSet()) throw Stopped("the call was stopped");
    if (!IsLate(Clock::now())) return;
    std::ostringstream message;
    message << "the call was stopped at its time limit of " << seconds_ << " s";
    throw LimitError(message.str());
  }

 private:
  static constexpr std::chrono::milliseconds kBetweenLooks{50};

  bool IsLate(Clock::time_point now) const {
    return seconds_ > 0 && std::chrono::duration<double>(now - start_).count() > seconds_;
  }

  const Stop* stop_;
  double seconds_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_look_ = start_ + kBetweenLooks;
};

struct Pipeline {
  std::variant<Ocr, Task> native;
  // Each call in flight holds a copy, and a fork leaves those of other threads for ever.
  std::shared_ptr<int> calls = std::make_shared<int>();
};

OcrResult Apply(const Ocr& ocr, const Image& image, const ShouldStop& should_stop) {
  return ocr.Read(image, should_stop);
}

TaskResult Apply(const Task& task, const Image& image, const ShouldStop& should_stop) {
  return task.Predict(image, should_stop);
}

nb::object Run(const Pipeline& shared, const Picture& picture, const Stop* stop, double seconds) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a forked child must not free it.
  const Pipeline pipeline = shared;
  Watch watch(stop, seconds);
  const auto run = [&](const auto& native) {
    try {
      watch.ThrowIfEnded();
      return ToPython(ResultWithoutGil(
          [&] { return Apply(native, picture.image, [&] { return watch.ShouldStopNow(); }); }));
    } catch (const Error&) {
      watch.ThrowIfEnded();
      throw;
    }
  };
  return std::visit(run, pipeline.native);
}

Pipeline MakeOcr(const Path& det, const Path& rec, const Path& cls, const Path& page_cls,
                 const Path& keys, const Options& engine, std::optional<int> max_side,
                 std::optional<float> pixel_threshold, std::optional<float> box_threshold,
                 std::optional<float> unclip_ratio, float min_score, bool words) {
  const OcrOptions options = {.engine = Interruptible(engine),
                              .max_side = max_side,
                              .pixel_threshold = pixel_threshold,
                              .box_threshold = box_threshold,
                              .unclip_ratio = unclip_ratio,
                              .min_score = min_score,
                              .words = words};
  return {ResultWithoutGil([&] { return Ocr({det, rec, cls, page_cls, keys}, options); })};
}

Pipeline MakeTask(const Path& model, const Options& engine, std::optional<int> top_k,
                  std::optional<float> threshold) {
  const TaskOptions options = {
      .engine = Interruptible(engine), .top_k = top_k, .threshold = threshold};
  return {ResultWithoutGil([&] { return Task(model, options); })};
}

}  // namespace

void BindPipelines(nb::module_& module) {
  nb::class_<Stop>(module, "Stop", "A flag that ends the calls that were given it.")
      .def(nb::init<const Stop*>(), "parent"_a.none() = nb::none())
      .def("set", &Stop::Set)
      .def("is_set", &Stop::IsSet);

  nb::class_<OcrTuning>(module, "OcrTuning")
      .def(nb::init<>())
      .def_rw("min_side", &OcrTuning::min_side)
      .def_rw("max_side", &OcrTuning::max_side)
      .def_rw("pixel_threshold", &OcrTuning::pixel_threshold)
      .def_rw("box_threshold", &OcrTuning::box_threshold)
      .def_rw("unclip_ratio", &OcrTuning::unclip_ratio)
      .def_rw("min_score", &OcrTuning::min_score)
      .def_rw("words", &OcrTuning::words)
      .def_rw("line_orientation", &OcrTuning::line_orientation)
      .def_rw("page_orientation", &OcrTuning::page_orientation);

  nb::class_<Pipeline>(module, "Pipeline")
      .def_static("ocr", &MakeOcr, "det"_a, "rec"_a, "cls"_a, "page_cls"_a, "keys"_a, "engine"_a,
                  "max_side"_a.none(), "pixel_threshold"_a.none(), "box_threshold"_a.none(),
                  "unclip_ratio"_a.none(), "min_score"_a, "words"_a)
      .def_static("task", &MakeTask, "model"_a, "engine"_a, "top_k"_a.none(), "threshold"_a.none())
      .def_prop_ro("concurrency",
                   [](const Pipeline& self) {
                     return std::visit([](auto& each) { return each.concurrency(); }, self.native);
                   })
      .def_prop_ro("files",
                   [](const Pipeline& self) {
                     return std::visit([](auto& each) { return each.files(); }, self.native);
                   })
      .def_prop_ro("calls", [](const Pipeline& self) { return self.calls.use_count() - 1; })
      .def_prop_ro("kind",
                   [](const Pipeline& self) { return NameOf(std::get<Task>(self.native).kind()); })
      .def_prop_ro("labels",
                   [](const Pipeline& self) { return std::get<Task>(self.native).labels(); })
      .def_prop_ro("tuning",
                   [](const Pipeline& self) { return std::get<Ocr>(self.native).tuning(); })
      .def("tuned",
           [](const Pipeline& self, const OcrTuning& changes) {
             return Pipeline{std::get<Ocr>(self.native).Tuned(changes), self.calls};
           })
      .def("run", &Run, "image"_a, "stop"_a.none(), "time_limit"_a);
}

}  // namespace skiff::python

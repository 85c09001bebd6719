// Declares the parts of the extension module skiff._tasks, which binds the task library. It is a
// module of its own so that a program that only runs tensors never loads the decoders.
#pragma once

#include <optional>
#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "interpreter.h"
#include "skiff/error.h"
#include "skiff/image.h"
#include "skiff/ocr.h"
#include "skiff/task.h"

namespace skiff::python {

struct Picture {
  Image image;
  std::optional<InputArray> lender = {};  // It is set if the pixels are those of an array.
};

// Thrown when a call's stop flag has ended it.
class Stopped : public Error {
 public:
  using Error::Error;
};

void BindPictures(nb::module_& module);
void BindPipelines(nb::module_& module);
void BindQuantize(nb::module_& module);
void BindBatchedModel(nb::module_& module);
void BindJsonNumbers(nb::module_& module);

// The options' own function belongs to skiff._native, which does not know of calls made here.
inline Options Interruptible(Options engine) {
  engine.should_stop = IsInterrupted;
  return engine;
}

// Returns what `work` returns. A signal's handler may raise too late to stop it, or while it serves
// other callers too, and that exception then wins.
template <typename Work>
auto ResultWithoutGil(const Work& work) {
  std::optional<decltype(work())> result;
  WithoutGil([&] { result.emplace(work()); });
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return *std::move(result);
}

// These convert to and from the classes of skiff/_results.py, once that is imported.
void ImportResults();
nb::object ToPython(const OcrResult& result);
nb::object ToPython(const TaskResult& result);
OcrResult ToOcrResult(nb::handle result);
TaskResult ToTaskResult(nb::handle result);
const char* NameOf(TaskKind kind);

}  // namespace skiff::python

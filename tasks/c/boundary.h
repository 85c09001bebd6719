// What the C API's functions share: its handles, its option structs, and keeping exceptions in.
#pragma once

#include <cstring>
#include <string>
#include <variant>
#include <vector>

#include "errors.h"
#include "skiff/ocr.h"
#include "skiff/task.h"
#include "skiff/tasks_c.h"

struct SkiffImage {
  skiff::Image image;
};

struct SkiffDocument {
  skiff::Document document;
};

// The C structs point into the C++ result, so it stays where it is made.
struct SkiffResult {
  explicit SkiffResult(skiff::OcrResult result);
  explicit SkiffResult(skiff::TaskResult result);
  SkiffResult(const SkiffResult&) = delete;
  SkiffResult& operator=(const SkiffResult&) = delete;
  ~SkiffResult() = default;

  std::variant<skiff::OcrResult, skiff::TaskResult> native;
  std::string text;
  int rotation = 0;
  std::vector<SkiffLine> lines;
  std::vector<std::vector<SkiffWord>> words;
  std::vector<SkiffLabel> labels;
  std::vector<SkiffBox> boxes;
  std::vector<SkiffLabel> box_labels;
  std::vector<std::vector<SkiffPoint>> box_corners;
  const int32_t* mask = nullptr;
};

namespace skiff::tasks {

// Thrown when one of the caller's functions has ended a call.
class StoppedByCaller : public Error {
 public:
  StoppedByCaller() : Error("the call was stopped") {}
};

// Call this while handling an exception. It records that for SkiffLastError.
SkiffStatus ReportFailure();

template <typename Work>
SkiffStatus Guard(const Work& work) try {
  work();
  return kSkiffOk;
} catch (...) {
  return ReportFailure();
}

template <typename T>
T& Required(T* pointer, const char* name) {
  Check(pointer != nullptr, "'{}' is NULL", name);
  return *pointer;
}

// Stores a new handle, which is constructed from what `make` returns.
template <typename Handle, typename Make>
SkiffStatus Create(Handle** handle, const Make& make) {
  return Guard([&] {
    Check(handle != nullptr, "the place for the new handle is NULL");
    *handle = nullptr;
    *handle = new Handle{make()};
  });
}

// Reads the caller's version of an option struct. The fields that it lacks are zero.
template <typename Struct>
Struct ReadOptions(const Struct* given, const char* name) {
  Struct options = {};
  if (given == nullptr) return options;
  Check(given->size >= sizeof(size_t) && given->size % sizeof(size_t) == 0,
        "{}.size is {}, and must be the struct's size", name, given->size);
  Check(given->size <= sizeof options, "{}.size is {}, but this version of Skiff knows {} bytes",
        name, given->size, sizeof options);
  std::memcpy(&options, given, given->size);
  return options;
}

// The C constants are in the order of the C++ ones, of which `last` is the last.
template <typename Enum>
Enum ToEnum(int value, Enum last, const char* name) {
  Check(value >= 0 && value <= static_cast<int>(last), "{} is no {}", value, name);
  return static_cast<Enum>(value);
}

DocumentOptions ToDocumentOptions(const SkiffDocumentOptions* given);

}  // namespace skiff::tasks

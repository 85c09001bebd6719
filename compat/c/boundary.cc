#include "boundary.h"

#include <array>
#include <cstdio>
#include <span>

#include "pd_inference_api.h"

namespace paddle_c {
namespace {

// The buffer has a fixed size, so that running out of memory can be recorded too.
thread_local std::array<char, 4096> last_error;

template <typename Array>
void FreeArray(Array* array) {
  if (array) std::free(static_cast<void*>(array->data));
  std::free(array);
}

}  // namespace

void ForgetError() noexcept { last_error[0] = '\0'; }

void RecordError(const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  std::fprintf(stderr, "skiff: %s\n", message);
}

PD_DataType TypeOf(paddle_infer::DataType type) {
  switch (type) {
    case paddle_infer::FLOAT32:
      return PD_DATA_FLOAT32;
    case paddle_infer::INT32:
      return PD_DATA_INT32;
    case paddle_infer::INT64:
      return PD_DATA_INT64;
    case paddle_infer::UINT8:
      return PD_DATA_UINT8;
    case paddle_infer::INT8:
      return PD_DATA_INT8;
    default:
      return PD_DATA_UNK;
  }
}

PD_Cstr* NewText(const std::string& text) {
  return NewArray<PD_Cstr>(std::span(text.c_str(), text.size() + 1));
}

PD_OneDimArrayCstr* NewTexts(const std::vector<std::string>& texts) {
  return NewArray<PD_OneDimArrayCstr>(texts, NewChars);
}

}  // namespace paddle_c

using namespace paddle_c;

const char* PD_GetLastError() { return last_error[0] ? last_error.data() : nullptr; }

const char* PD_GetVersion() {
  return Guard([] {
    static const std::string version = paddle_infer::GetVersion();
    return version.c_str();
  });
}

void PD_OneDimArrayInt32Destroy(PD_OneDimArrayInt32* array) { FreeArray(array); }
void PD_OneDimArrayInt64Destroy(PD_OneDimArrayInt64* array) { FreeArray(array); }
void PD_OneDimArraySizeDestroy(PD_OneDimArraySize* array) { FreeArray(array); }
void PD_CstrDestroy(PD_Cstr* text) { FreeArray(text); }

void PD_OneDimArrayCstrDestroy(PD_OneDimArrayCstr* array) {
  if (array) std::for_each_n(array->data, array->size, std::free);
  FreeArray(array);
}

void PD_TwoDimArraySizeDestroy(PD_TwoDimArraySize* array) {
  if (array) std::for_each_n(array->data, array->size, PD_OneDimArraySizeDestroy);
  FreeArray(array);
}

void PD_IOInfoDestroy(PD_IOInfo* info) {
  if (!info) return;
  PD_CstrDestroy(info->name);
  PD_OneDimArrayInt64Destroy(info->shape);
  std::free(info);
}

void PD_IOInfosDestroy(PD_IOInfos* infos) {
  if (!infos) return;
  std::for_each_n(infos->io_info, infos->size, PD_IOInfoDestroy);
  std::free(static_cast<void*>(infos->io_info));
  std::free(infos);
}

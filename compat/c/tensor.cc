// Implements the PD_Tensor functions of the C API on paddle_infer::Tensor.
#include <optional>

#include "boundary.h"
#include "pd_tensor.h"

using namespace paddle_c;
using paddle_infer::PlaceType;

void PD_TensorDestroy(PD_Tensor* tensor) { delete tensor; }

const char* PD_TensorGetName(PD_Tensor* tensor) {
  return Guard([&] { return Of(tensor).name().c_str(); });
}
PD_DataType PD_TensorGetDataType(PD_Tensor* tensor) {
  return Guard([&] { return std::optional(TypeOf(Of(tensor).type())); }).value_or(PD_DATA_UNK);
}
PD_OneDimArrayInt32* PD_TensorGetShape(PD_Tensor* tensor) {
  return Guard([&] { return NewArray<PD_OneDimArrayInt32>(Of(tensor).shape()); });
}
void PD_TensorReshape(PD_Tensor* tensor, size_t rank, const int32_t* shape) {
  Guard([&] { Of(tensor).Reshape(Elements(rank, shape)); });
}

PD_TwoDimArraySize* PD_TensorGetLod(PD_Tensor* tensor) {
  return Guard([&] {
    return NewArray<PD_TwoDimArraySize>(Of(tensor).lod(), [](const std::vector<size_t>& level) {
      return NewArray<PD_OneDimArraySize>(level);
    });
  });
}
void PD_TensorSetLod(PD_Tensor* tensor, const PD_TwoDimArraySize* lod) {
  Guard([&] {
    NotNull(lod);
    std::vector<std::vector<size_t>> levels;
    for (const PD_OneDimArraySize* level : Elements(lod->size, lod->data)) {
      NotNull(level);
      levels.push_back(Elements(level->size, level->data));
    }
    Of(tensor).SetLoD(levels);
  });
}

// The places have the same numbers in both APIs.
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define DEFINE_ACCESSORS(Name, T)                                                            \
  void PD_TensorCopyFromCpu##Name(PD_Tensor* tensor, const T* data) {                        \
    Guard([&] { Of(tensor).CopyFromCpu(data); });                                            \
  }                                                                                          \
  void PD_TensorCopyToCpu##Name(PD_Tensor* tensor, T* data) {                                \
    Guard([&] { Of(tensor).CopyToCpu(data); });                                              \
  }                                                                                          \
  T* PD_TensorMutableData##Name(PD_Tensor* tensor, PD_PlaceType place) {                     \
    return Guard([&] { return Of(tensor).mutable_data<T>(static_cast<PlaceType>(place)); }); \
  }                                                                                          \
  T* PD_TensorData##Name(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {            \
    return Guard([&] {                                                                       \
      if (place) *place = static_cast<PD_PlaceType>(Of(tensor).place());                     \
      return Of(tensor).data<T>(nullptr, size);                                              \
    });                                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_ACCESSORS(Float, float)
DEFINE_ACCESSORS(Int64, int64_t)
DEFINE_ACCESSORS(Int32, int32_t)
DEFINE_ACCESSORS(Uint8, uint8_t)
DEFINE_ACCESSORS(Int8, int8_t)

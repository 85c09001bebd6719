// Implements the PD_Predictor functions of the C API on paddle_infer::Predictor.
#include "boundary.h"
#include "pd_config.h"
#include "pd_predictor.h"

using namespace paddle_c;

namespace {

PD_IOInfos* NewInfos(const std::vector<std::string>& names,
                     const std::map<std::string, std::vector<int64_t>>& shapes,
                     const std::map<std::string, paddle_infer::DataType>& types) {
  return NewArray<PD_IOInfos>(names, [&](const std::string& name) {
    const PD_IOInfo info = {NewText(name), NewArray<PD_OneDimArrayInt64>(shapes.at(name)),
                            TypeOf(types.at(name))};
    return NewCopy(&info, 1);
  });
}

}  // namespace

PD_Predictor* PD_PredictorCreate(PD_Config* config) {
  PD_Predictor* predictor = Guard(
      [&] { return new PD_Predictor{std::make_unique<paddle_infer::Predictor>(Of(config))}; });
  PD_ConfigDestroy(config);
  return predictor;
}
PD_Predictor* PD_PredictorClone(PD_Predictor* predictor) {
  return Guard([&] { return new PD_Predictor{Of(predictor).Clone()}; });
}
void PD_PredictorDestroy(PD_Predictor* predictor) { delete predictor; }

size_t PD_PredictorGetInputNum(PD_Predictor* predictor) {
  return Guard([&] { return Of(predictor).GetInputNames().size(); });
}
size_t PD_PredictorGetOutputNum(PD_Predictor* predictor) {
  return Guard([&] { return Of(predictor).GetOutputNames().size(); });
}
PD_OneDimArrayCstr* PD_PredictorGetInputNames(PD_Predictor* predictor) {
  return Guard([&] { return NewTexts(Of(predictor).GetInputNames()); });
}
PD_OneDimArrayCstr* PD_PredictorGetOutputNames(PD_Predictor* predictor) {
  return Guard([&] { return NewTexts(Of(predictor).GetOutputNames()); });
}
PD_IOInfos* PD_PredictorGetInputInfos(PD_Predictor* predictor) {
  return Guard([&] {
    const paddle_infer::Predictor& p = Of(predictor);
    return NewInfos(p.GetInputNames(), p.GetInputTensorShape(), p.GetInputTypes());
  });
}
PD_IOInfos* PD_PredictorGetOutputInfos(PD_Predictor* predictor) {
  return Guard([&] {
    const paddle_infer::Predictor& p = Of(predictor);
    return NewInfos(p.GetOutputNames(), p.GetOutputTensorShape(), p.GetOutputTypes());
  });
}
PD_Tensor* PD_PredictorGetInputHandle(PD_Predictor* predictor, const char* name) {
  return Guard([&] { return new PD_Tensor{Of(predictor).GetInputHandle(Text(name))}; });
}
PD_Tensor* PD_PredictorGetOutputHandle(PD_Predictor* predictor, const char* name) {
  return Guard([&] { return new PD_Tensor{Of(predictor).GetOutputHandle(Text(name))}; });
}

PD_Bool PD_PredictorRun(PD_Predictor* predictor) {
  return Guard([&] { return Of(predictor).Run(); });
}
void PD_PredictorClearIntermediateTensor(PD_Predictor* predictor) {
  Guard([&] { Of(predictor).ClearIntermediateTensor(); });
}
uint64_t PD_PredictorTryShrinkMemory(PD_Predictor* predictor) {
  return Guard([&] { return Of(predictor).TryShrinkMemory(); });
}

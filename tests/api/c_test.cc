#include <array>
#include <span>
#include <thread>

#include "lookup.h"
#include "pd_inference_api.h"

namespace {

using namespace lookup;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename Array>
auto Take(Array* array, void (*destroy)(Array*)) {
  std::vector elements(array->data, array->data + array->size);
  destroy(array);
  return elements;
}

class CApi : public testing::Test {
 protected:
  CApi() {
    PD_ConfigSetModel(config, kProgram.c_str(), kWeights.c_str());
    predictor = PD_PredictorCreate(config);
    x = PD_PredictorGetInputHandle(predictor, "x");
    ids = PD_PredictorGetInputHandle(predictor, "ids");
    sum = PD_PredictorGetOutputHandle(predictor, "sum");
  }

  ~CApi() override {
    PD_PredictorDestroy(predictor);
    for (PD_Tensor* tensor : {x, ids, sum}) PD_TensorDestroy(tensor);
  }

  void ExpectAnswer() {
    const std::array<int32_t, 2> shape = {2, 4};
    PD_TensorReshape(x, 2, shape.data());
    PD_TensorCopyFromCpuFloat(x, kX.data());
    PD_TensorReshape(ids, 1, shape.data());
    std::ranges::copy(kIds, PD_TensorMutableDataInt64(ids, PD_PLACE_CPU));
    EXPECT_TRUE(PD_PredictorRun(predictor));
    std::vector<float> values(8);
    PD_TensorCopyToCpuFloat(sum, values.data());
    EXPECT_EQ(values, kSum);
    EXPECT_EQ(PD_GetLastError(), nullptr);
  }

  PD_Config* config = PD_ConfigCreate();
  PD_Predictor* predictor;
  PD_Tensor* x;
  PD_Tensor* ids;
  PD_Tensor* sum;
};

TEST_F(CApi, RunsAndDescribes) {
  ExpectAnswer();
  EXPECT_THAT(Take(PD_TensorGetShape(sum), PD_OneDimArrayInt32Destroy), ElementsAre(2, 4));
  EXPECT_STREQ(PD_TensorGetName(sum), "sum");
  EXPECT_EQ(PD_TensorGetDataType(ids), 2);  // Not the C++ API's number.
  EXPECT_EQ(PD_PredictorGetOutputNum(predictor), 2);

  PD_OneDimArrayCstr* names = PD_PredictorGetInputNames(predictor);
  EXPECT_THAT(std::vector<std::string>(names->data, names->data + names->size),
              ElementsAre("x", "ids"));
  PD_OneDimArrayCstrDestroy(names);

  PD_IOInfos* infos = PD_PredictorGetInputInfos(predictor);
  ASSERT_EQ(infos->size, 2);
  EXPECT_STREQ(infos->io_info[1]->name->data, "ids");
  EXPECT_EQ(infos->io_info[1]->dtype, PD_DATA_INT64);
  EXPECT_EQ(infos->io_info[0]->shape->data[1], 4);
  PD_IOInfosDestroy(infos);
}

TEST_F(CApi, CarriesOffsets) {
  std::array<size_t, 3> offsets = {0, 1, 2};
  PD_OneDimArraySize level = {offsets.size(), offsets.data()};
  PD_OneDimArraySize* levels = &level;
  const PD_TwoDimArraySize lod = {1, &levels};
  PD_TensorSetLod(x, &lod);
  PD_TwoDimArraySize* read = PD_TensorGetLod(x);
  ASSERT_EQ(read->size, 1);
  EXPECT_TRUE(std::ranges::equal(std::span(read->data[0]->data, read->data[0]->size), offsets));
  PD_TwoDimArraySizeDestroy(read);
}

TEST_F(CApi, ReportsErrorsToTheirThreadAndRecovers) {
  EXPECT_FALSE(PD_PredictorRun(predictor));
  std::jthread([] { EXPECT_EQ(PD_GetLastError(), nullptr); }).join();
  EXPECT_THAT(PD_GetLastError(), HasSubstr("'x' is not set"));
  EXPECT_EQ(PD_PredictorGetInputHandle(predictor, "y"), nullptr);
  EXPECT_THAT(PD_GetLastError(), HasSubstr("no input 'y'"));
  EXPECT_EQ(PD_PredictorGetInputHandle(predictor, nullptr), nullptr);
  EXPECT_EQ(PD_PredictorClone(nullptr), nullptr);
  EXPECT_EQ(PD_TensorGetDataType(nullptr), PD_DATA_UNK);
  EXPECT_THAT(PD_GetLastError(), HasSubstr("NULL"));
  ExpectAnswer();
}

TEST_F(CApi, DestroyingASpentConfigHarmsNoOther) {
  PD_Config* other = PD_ConfigCreate();
  PD_ConfigSetCpuMathLibraryNumThreads(other, 3);
  EXPECT_EQ(PD_PredictorCreate(config), nullptr);
  EXPECT_THAT(PD_GetLastError(), HasSubstr("destroyed"));
  PD_ConfigDestroy(config);
  EXPECT_THAT(Take(PD_ConfigSummary(other), PD_CstrDestroy).data(), HasSubstr("thread: 3"));

  PD_ConfigSetModelDir(other, "no such folder");
  EXPECT_EQ(PD_PredictorCreate(other), nullptr);
  EXPECT_THAT(PD_GetLastError(), HasSubstr("no such folder"));
}

TEST(CConfig, ReadsBackEachSettingThatOnlyTunesPaddle) {
  using Switch = std::pair<void (*)(PD_Config*), PD_Bool (*)(PD_Config*)>;
  for (const auto& [set, get] : std::initializer_list<Switch>{
           {PD_ConfigEnableCudnn, PD_ConfigCudnnEnabled},
           {PD_ConfigEnableGpuMultiStream, PD_ConfigThreadLocalStreamEnabled},
           {PD_ConfigEnableMkldnnInt8, PD_ConfigMkldnnInt8Enabled},
           {PD_ConfigEnableMkldnnQuantizer, PD_ConfigMkldnnQuantizerEnabled},
           {PD_ConfigEnableONEDNN, PD_ConfigOnednnEnabled},
           {PD_ConfigEnableOnednnBfloat16, PD_ConfigMkldnnBfloat16Enabled},
           {PD_ConfigEnableONNXRuntime, PD_ConfigONNXRuntimeEnabled},
           {PD_ConfigEnableVarseqlen, PD_ConfigTensorRtOssEnabled},
           {PD_ConfigDisableFCPadding, PD_ConfigUseFcPadding},
           {PD_ConfigSetInvalid, PD_ConfigIsValid},
           {[](PD_Config* c) { PD_ConfigEnableNewExecutor(c, TRUE); }, PD_ConfigNewExecutorEnabled},
           {[](PD_Config* c) { PD_ConfigEnableTensorRtDla(c, 0); }, PD_ConfigTensorRtDlaEnabled},
           {[](PD_Config* c) { PD_ConfigEnableLiteEngine(c, 0, 0, 0, nullptr, 0, nullptr); },
            PD_ConfigLiteEngineEnabled},
           {[](PD_Config* c) { PD_ConfigEnableTunedTensorRtDynamicShape(c, "", TRUE); },
            PD_ConfigTrtAllowBuildAtRuntime},
           {[](PD_Config* c) {
              const char* name = "x";
              size_t rank = 0;
              int32_t* shape = nullptr;
              PD_ConfigSetTrtDynamicShapeInfo(c, 1, &name, &rank, &shape, &shape, &shape, FALSE);
            },
            PD_ConfigTensorRtDynamicShapeEnabled}}) {
    PD_Config* config = PD_ConfigCreate();
    const PD_Bool before = get(config);
    set(config);
    EXPECT_EQ(get(config), !before);
    PD_ConfigDestroy(config);
  }
}

TEST(CConfig, GivesAwayTheTwoStringsThatPaddleDoes) {
  const auto take = [](const char* text) {
    std::string copy = text;
    std::free(const_cast<char*>(text));
    return copy;
  };
  PD_Config* config = PD_ConfigCreate();
  EXPECT_EQ(take(PD_ConfigShapeRangeInfoPath(config)), "");
  PD_ConfigEnableTunedTensorRtDynamicShape(config, "tuned.txt", FALSE);
  EXPECT_TRUE(PD_ConfigTunedTensorRtDynamicShape(config));
  EXPECT_FALSE(PD_ConfigShapeRangeInfoCollected(config));
  EXPECT_EQ(take(PD_ConfigShapeRangeInfoPath(config)), "tuned.txt");
  PD_ConfigEnableCustomDevice(config, "npu", 3, PD_PRECISION_FLOAT32);
  EXPECT_TRUE(PD_ConfigUseCustomDevice(config));
  EXPECT_EQ(PD_ConfigCustomDeviceId(config), 3);
  EXPECT_EQ(take(PD_ConfigCustomDeviceType(config)), "npu");
  EXPECT_EQ(PD_ConfigXpuDeviceId(config), 0);
  EXPECT_EQ(PD_ConfigFractionOfGpuMemoryForPool(config), 0);
  PD_ConfigSetInvalid(config);
  EXPECT_EQ(PD_PredictorCreate(config), nullptr);
  EXPECT_THAT(PD_GetLastError(), HasSubstr("invalid"));
}

}  // namespace

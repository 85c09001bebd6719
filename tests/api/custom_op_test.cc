// Custom operators, native and from PD_BUILD_OP, in the models of make_custom.py.
#include <cmath>
#include <thread>

#include "lookup.h"
#include "paddle/extension.h"
#include "paddle_inference_api.h"
#include "skiff/skiff.h"

namespace {

using skiff::CustomCall;
using skiff::CustomOp;
using skiff::DType;
using skiff::Model;
using skiff::Session;
using skiff::Tensor;
using testing::ElementsAre;
using Floats = std::vector<float>;

const Floats kRequest = {1, -2, 3, 0, -1, 5, -3, 2};
// Paddle 2.6.2 and 3.3.1 give these.
const Floats kTotal = {5, 1, 33, 29, -3, 29, 9, 37};
const Floats kTwice = {10, 6, 4, 2};

template <typename Array>
Floats FloatsOf(const Array& tensor) {
  return {tensor.template data<float>(), tensor.template data<float>() + tensor.size()};
}

const std::vector<Tensor>& RunOn(Session& session, const Floats& x) {
  return session.Run({Tensor::Borrow({std::ssize(x) / 4, 4}, x.data())});
}

// The parameter is the program's file.
class CustomOps : public testing::TestWithParam<const char*> {
 protected:
  std::string program() const { return SKIFF_TEST_MODELS "/custom/" + std::string(GetParam()); }

  // The operators that are given take the place of the library's.
  Model Load(const std::vector<CustomOp>& ops = {}) const {
    skiff::Options options;
    for (const CustomOp& op : ops) options.custom_ops.push_back(std::make_shared<CustomOp>(op));
    for (const auto& op : skiff::LoadCustomOps(SKIFF_TEST_OPS)) options.custom_ops.push_back(op);
    return Model::Load(program(), options);
  }

  // Runs the model with this function as `positives`.
  Floats TwiceWith(const std::function<void(CustomCall&)>& function) const {
    Session session(Load({{.name = "positives", .outputs = {"Values", "Count"}, .cpu = function}}));
    return FloatsOf(RunOn(session, kRequest)[1]);
  }
};

INSTANTIATE_TEST_SUITE_P(Formats, CustomOps, testing::Values("model.pdmodel", "model.json"));

TEST_P(CustomOps, GivePaddlesAnswersForEachShape) {
  Session session(Load());
  const std::vector<Tensor> first = RunOn(session, kRequest);
  EXPECT_EQ(FloatsOf(RunOn(session, {-1, -1, 7, -1})[1]), Floats{14});
  EXPECT_THAT(RunOn(session, {-1, -1, -1, -1})[1].shape(), ElementsAre(0));
  EXPECT_EQ(FloatsOf(first[0]), kTotal);
  EXPECT_EQ(FloatsOf(first[1]), kTwice);
  EXPECT_EQ(*first[2].data<int64_t>(), 4);
  EXPECT_THAT(session.model().steps(),
              testing::Contains(testing::Field(&skiff::StepInfo::origin, "positives")));
  EXPECT_EQ(session.Profile({Tensor::Borrow({2, 4}, kRequest.data())}).size(),
            session.model().steps().size());
}

TEST_P(CustomOps, ServeSeveralSessionsAtOnce) {
  const Model model = Load();
  const auto work = [&] {
    Session session(model);
    for (int i = 0; i < 50; ++i) EXPECT_EQ(FloatsOf(RunOn(session, kRequest)[0]), kTotal);
  };
  const std::jthread other(work);
  work();
}

TEST_P(CustomOps, ThatAreRegisteredReachPredictorsButNoNativeModel) {
  skiff::LoadCustomOps(SKIFF_TEST_OPS);
  EXPECT_ERROR(Model::Load(program()), "positives");
  paddle_infer::Predictor predictor(paddle_infer::Config(program(), ""));
  Floats x = kRequest;
  std::vector<paddle::Tensor> results;
  predictor.Run({paddle::from_blob(x.data(), {2, 4}, paddle::DataType::FLOAT32)}, &results);
  EXPECT_EQ(FloatsOf(results[0]), kTotal);
}

TEST_P(CustomOps, ThatThrowLeaveTheSessionUsable) {
  Session session(Load());
  EXPECT_ERROR(RunOn(session, Floats(100)),
               "positives: expected x.numel() < 100. too many elements: 100");
  EXPECT_EQ(FloatsOf(RunOn(session, kRequest)[1]), kTwice);
}

TEST_P(CustomOps, GetTheResultsThatTheirShapeRuleAsksFor) {
  CustomOp op = {"affine", {"X", "Bias"}};
  op.shapes = [](const CustomCall& call) { return std::vector(1, call.inputs[0].shape()); };
  op.cpu = [](CustomCall& call) {
    const bool has_bias = call.input_counts[1] == 1;
    EXPECT_EQ(call.attributes.at("mode"), skiff::Attribute("plain"));
    EXPECT_EQ(call.attributes.at("factor"), skiff::Attribute(has_bias ? 2.0 : 1.0));
    EXPECT_EQ(call.attributes.at("negate"), skiff::Attribute(int64_t{!has_bias}));
    EXPECT_EQ(call.stream, nullptr);
    std::fill_n(call.outputs[0].data<float>(), call.outputs[0].size(), has_bias ? 100 : 1);
  };
  Session session(Load({op}));
  EXPECT_THAT(FloatsOf(RunOn(session, {1, 2, 3, 4})[0]), ElementsAre(104, 107, 110, 113));
  op.shapes = [](const CustomCall&) { return std::vector<std::vector<int64_t>>(2); };
  Session wrong(Load({op}));
  EXPECT_ERROR(RunOn(wrong, kRequest), "its shape rule gives 2 shapes");
}

TEST_P(CustomOps, MustGiveWhatTheModelDeclares) {
  const auto giving = [](const Tensor& values) {
    return [=](CustomCall& call) { call.outputs = {values, Tensor(DType::kInt64, {})}; };
  };
  EXPECT_THAT(TwiceWith(giving(Tensor::Borrow({2}, kRequest.data()))), ElementsAre(2, -4));
  EXPECT_ERROR(TwiceWith(giving({})), "it did not set result 0");
  EXPECT_ERROR(TwiceWith(giving(Tensor(DType::kInt32, {1}))),
               "is int32, but the model declares float32");
  EXPECT_ERROR(TwiceWith(giving(Tensor(DType::kFloat32, {2, 2}))), "the model declares 1 axes");
  EXPECT_ERROR(TwiceWith([](CustomCall& call) { call.outputs.clear(); }), "it gives 0 results");
}

TEST_P(CustomOps, ThatDoNotFitTheProgramAreRefusedAtLoad) {
  const auto nothing = [](CustomCall&) {};
  EXPECT_ERROR(Load({{.name = "affine", .cuda = nothing}}), "no function for the CPU");
  EXPECT_ERROR(Load({{.name = "affine", .inputs = {"X"}, .cpu = nothing}}), "inputs");
  EXPECT_ERROR(Load({{"affine", {"X", "Bias"}, {"Out"}, {{"Y", "Out"}}, {}, nothing}}), "in_place");
  if (program().ends_with(".pdmodel")) {
    EXPECT_ERROR(Load({{.name = "affine", .cpu = nothing}}), "must give the order of its inputs");
  }
}

TEST(CustomOp, TakesThePlaceOfSkiffsOwnAndMayReturnItsInput) {
  skiff::Options options;
  options.custom_ops = {std::make_shared<CustomOp>(
      CustomOp{.name = "scale", .inputs = {"X", "ScaleTensor"}, .cpu = [](CustomCall& call) {
                 call.outputs[0] = call.inputs[0];
               }})};
  Session session(Model::Load(lookup::kFolder, options));
  const Tensor next = session.Run(
      {Tensor::Borrow({2, 4}, lookup::kX.data()), Tensor::Borrow({2}, lookup::kIds.data())})[1];
  EXPECT_NE(next.raw(), lookup::kIds.data());
  EXPECT_EQ(std::vector(next.data<int64_t>(), next.data<int64_t>() + 2), lookup::kIds);
}

TEST(CustomOp, ComesOnlyFromALibraryThatHasSome) {
  EXPECT_ERROR(skiff::LoadCustomOps("libm.so.6"), "cannot load custom operators");
  EXPECT_ERROR(skiff::LoadCustomOps(SKIFF_LIBRARY), "does not define SkiffCustomOps");
}

void CountWords(const std::vector<std::string>& words, paddle::Tensor* count) {
  if (words.size() > 2) PD_THROW();
  *count = paddle::full({1}, static_cast<double>(words.size()));
}

TEST(PaddleExtension, GivesAKernelListsOfStrings) {
  const auto op = paddle::detail::Register(paddle::OpMetaInfoBuilder("count_words", false)
                                               .Outputs({"Count"})
                                               .Attrs({"words: std::vector<std::string>"})
                                               .SetKernelFn(PD_KERNEL(CountWords))
                                               .definition());
  const auto count = [&](const skiff::Attribute& words) {
    CustomCall call{.output_counts = {1}, .attributes = {{"words", words}}};
    op->cpu(call);
    return *call.outputs.at(0).data<float>();
  };
  EXPECT_EQ(count(std::vector<std::string>{"one", ""}), 2);
  EXPECT_EQ(count(std::vector<int64_t>()), 0);
  EXPECT_ERROR(count(std::vector<int64_t>{1}), "'words' is not a list of strings");
  EXPECT_ERROR(count(std::vector<std::string>(3)), "custom_op_test.cc:");
}

TEST(PaddleExtension, SortsAndGathersAlongAnyAxis) {
  Floats values = {3, NAN, 1, 2, 2, 5};
  const auto x = paddle::from_blob(values.data(), {2, 3}, paddle::DataType::FLOAT32);
  const auto order = [&](int axis, bool descending) {
    return FloatsOf(std::get<1>(paddle::argsort(x, axis, descending)).cast(x.dtype()));
  };
  EXPECT_THAT(order(-1, false), ElementsAre(2, 0, 1, 0, 1, 2));
  EXPECT_THAT(order(0, true), ElementsAre(0, 0, 1, 1, 1, 0));
  const auto twos = paddle::full({2}, 2, paddle::DataType::INT32);
  EXPECT_THAT(FloatsOf(paddle::experimental::gather(x, twos, 1)), ElementsAre(1, 1, 5, 5));
  EXPECT_ERROR(paddle::gather(x, twos, 0), "out of range");
  EXPECT_ERROR(paddle::argsort(x, 2), "no axis 2");
}

TEST(PaddleExtension, SlicesShareTheirElementsAndKeepThemAlive) {
  paddle::Tensor whole = paddle::zeros({3, 2});
  const paddle::Tensor rows = paddle::reshape(whole.slice(1, 3), {-1});
  rows.data<float>()[1] = 7;
  EXPECT_THAT(FloatsOf(whole), ElementsAre(0, 0, 0, 7, 0, 0));
  EXPECT_ERROR(whole.slice(2, 4), "not all in the tensor");
  whole = {};
  EXPECT_THAT(FloatsOf(rows), ElementsAre(0, 7, 0, 0));
}

TEST(PaddleExtension, MakesResultsInTheOldWay) {
  paddle::Tensor out(paddle::PlaceType::kCPU);
  out.reshape({2, 3});
  out.mutable_data<int64_t>(out.place())[5] = 9;
  EXPECT_TRUE(out.place() == paddle::PlaceType::kCPU);
  EXPECT_THAT(out.shape(), ElementsAre(2, 3));
  EXPECT_EQ(out.copy_to(paddle::CPUPlace(), true).data<int64_t>()[5], 9);
}

// `exact` is the value of some bits. Each midpoint between two values must go to the even one.
template <typename T>
void ExpectExactRounding(int fraction, int bias) {
  const int infinity = 0x7FFF >> fraction << fraction;
  const auto exact = [&](int bits) {
    const int exponent = bits >> fraction;
    const int digits = (bits & ((1 << fraction) - 1)) + (exponent > 0 ? 1 << fraction : 0);
    return std::ldexp(digits, std::max(exponent, 1) - bias - fraction);
  };
  for (int bits = 0; bits < infinity; ++bits) {
    const auto middle = static_cast<float>((exact(bits) + exact(bits + 1)) / 2);
    const T below(std::nextafter(middle, 0.0F));
    ASSERT_EQ(below.x, bits);
    ASSERT_EQ(static_cast<float>(-below), -exact(bits));
    ASSERT_EQ(T(middle).x, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, INFINITY)).x, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(T(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(NAN) + T(1))));
}

TEST(PaddleExtension, RoundsShortFloatsToNearestEven) {
  ExpectExactRounding<paddle::float16>(10, 15);
  ExpectExactRounding<paddle::bfloat16>(7, 127);
}

}  // namespace

// Joins a layer's groups, and chooses the format of its weights and packs them.
#include "backends/cpu/gemm/layer_weights.h"

#include <algorithm>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "base/limits.h"
#include "ir/quantization.h"
#include "reference/evaluate.h"

namespace skiff::cpu {

// One layer of this many weights may be most of a model, and must then not be held twice.
constexpr int64_t kLargeMatrix = 4 << 20;

int64_t JoinedGroups(const ir::Node& conv) {
  const int64_t groups = conv.As<ir::Conv>()->groups;
  const int64_t filters = conv.inputs[1]->shape[0].value() / groups;
  const int64_t channels = conv.inputs[1]->shape[1].value();
  int64_t joined = std::clamp<int64_t>(Kernels().lanes / 2 / filters, 1, groups);
  // The grouped format takes two depths at a time.
  while (joined > 1 && (groups % joined != 0 || joined * channels % 2 != 0)) --joined;
  return groups / joined;
}

Tensor JoinedWeights(const Source& source) {
  Tensor weights = TapsBeforeChannels(source.Constant(1));
  const int64_t groups = source.node.As<ir::Conv>()->groups;
  const int64_t joined = groups / JoinedGroups(source.node);
  if (joined == 1) return weights;
  const int64_t filters = weights.shape()[0] / groups;
  const int64_t taps = weights.shape()[1];
  const int64_t channels = weights.shape()[2];
  Tensor result(DType::kFloat32, {weights.shape()[0], taps, channels * joined});
  std::fill_n(result.data<float>(), result.size(), -0.0F);
  for (int64_t row = 0; row < weights.shape()[0] * taps; ++row) {
    const int64_t member = row / taps / filters % joined;
    const float* own = weights.data<float>() + row * channels;
    std::transform(own, own + channels, result.data<float>() + (row * joined + member) * channels,
                   [](float weight) { return weight == 0 ? 0 : weight; });
  }
  return result;
}

WeightMatrix MatrixOf(const Source& source) {
  const auto by_filters = [](const Tensor& weights) {
    return WeightMatrix{weights, {weights.data<float>(), 1, weights.size() / weights.shape()[0]}};
  };
  if (source.node.As<ir::Conv>() != nullptr) return by_filters(JoinedWeights(source));
  const ir::Value* matrix = source.node.inputs[1];
  if (const auto* transpose = matrix->From<ir::Transpose>(); transpose && transpose->order[0] == 1)
    return by_filters(source.store.Evaluate(matrix->Operand(0)));
  const bool is_large = ir::Volume(matrix->shape).value() >= kLargeMatrix;
  const Tensor weights = is_large ? reference::EvaluateOwnCopy(matrix) : source.Constant(1);
  return {weights, {weights.data<float>(), weights.shape()[1], 1, is_large}};
}

bool IsResident(int64_t weight_bytes) { return weight_bytes <= ThisHost().cache_bytes / 4; }

// The rates are estimates. A Xeon with AMX has a slow path to its L3 cache, and hides little of it.
double LayerCycles(double weight_bytes, double computing) {
  return Kernels().gemm_bf16_tiles != nullptr ? computing + weight_bytes / 3.8
                                              : std::max(computing, weight_bytes / 5.5);
}

Bf16Use Bf16UseOf(const PackedMatrix& matrix) {
  const bool is_bf16 = matrix.format().is_bf16;
  return {is_bf16 ? std::vector{0} : std::vector<int>(), matrix.CanWriteBf16(), is_bf16};
}

GemmProblem ProblemOf(const Source& source, int64_t depth, int64_t columns) {
  const auto* conv = source.node.As<ir::Conv>();
  const ir::Shape& shape = source.node.shape_before_epilogue;
  // A quantised layer may use int16 at any precision, as that error is far below one unit of int8.
  return {.depth = depth,
          .columns = columns,
          .rows = ir::Volume(std::span(shape).first(shape.size() - 1)).Typical(),
          .precision = ir::Int8LayerOf(source.node) ? Precision::kHalf : source.precision,
          .is_grouped = conv != nullptr && JoinedGroups(source.node) != conv->groups};
}

namespace {

std::vector<PackedMatrix> PackAnew(const Source& source, const WeightMatrix& weights,
                                   int64_t groups, const PackedMatrix& shape) {
  std::vector<PackedMatrix> matrices(groups, shape);
  for (PackedMatrix& matrix : matrices) matrix.Place(source.store.Allocate(shape.size()));
  if (weights.elements.size() >= kLargeMatrix && groups == 1) {
    for (int64_t block = 0; block < shape.blocks(); ++block) {
      CheckDeadline();
      source.store.FillSoon(shape.size() / shape.blocks(), [matrix = matrices[0], weights, block] {
        matrix.FillBlock(weights.view, block);
      });
    }
  } else {
    source.store.FillSoon(groups * shape.size(), [matrices, weights] {
      MatrixView own = weights.view;
      for (const PackedMatrix& matrix : matrices) {
        matrix.Fill(own);
        own.data += matrix.columns() * own.column_stride;
      }
    });
  }
  // No second large layer is read before this one has been freed.
  if (weights.elements.size() >= kLargeMatrix) source.store.WaitUntilFilled();
  return matrices;
}

}  // namespace

Ints PackingSettings(const Source& source) {
  const auto* conv = source.node.As<ir::Conv>();
  Ints settings = {conv != nullptr ? conv->groups : 0, ir::Int8LayerOf(source.node).has_value()};
  // A direct convolution pads its runs of taps, whose length depends on the dilation.
  if (conv != nullptr && source.precision == Precision::kBf16)
    settings.insert(settings.end(), conv->window.dilation.begin(), conv->window.dilation.end());
  return settings;
}

std::vector<PackedMatrix> PackGroups(const Source& source, const WeightMatrix& weights,
                                     int64_t groups, const PackedMatrix& shape) {
  Ints settings = PackingSettings(source);
  const int64_t format = std::ranges::find(GemmFormats(), &shape.format()) - GemmFormats().begin();
  settings.insert(settings.end(), {groups, shape.depth(), shape.blocks(), format});
  return source.store.PackOnce(source.node.inputs[1], settings,
                               [&] { return PackAnew(source, weights, groups, shape); });
}

}  // namespace skiff::cpu

// Winograd's cost model, and its transform of the weights.
#include "backends/cpu/ops/winograd_plan.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu::winograd {
namespace {

using kernels::kMaxLanes;

// Larger tiles would save more multiplications, but lose too much of float32's accuracy.
constexpr std::array<Method, 4> kMethods = {{{4, 2}, {6, 4}, {6, 5}, {8, 4}}};

const GemmFormat& TileFormat(const Method& method, int64_t depth, int64_t filters,
                             Precision precision) {
  return ChooseFormat(
      {.depth = depth, .columns = filters, .precision = precision, .winograd_tile = method.tile});
}

// Returns the matrix G that transforms a filter, as [position][tap]. An entry is the position's
// interpolation point to the power of the tap, divided by the denominator of its Lagrange
// polynomial.
std::vector<std::vector<double>> KernelTransform(const Method& method) {
  const float* magnitudes =
      method.tile == 6 ? kernels::kWinogradPoints<6> : kernels::kWinogradPoints<8>;
  std::vector<double> points = {0};
  for (int64_t i = 0; i + 1 < method.tile / 2; ++i)
    points.insert(points.end(), {magnitudes[i], -magnitudes[i]});
  std::vector<std::vector<double>> transform;
  for (double point : points) {
    double denominator = 1;
    for (double other : points) denominator *= other == point ? 1 : point - other;
    std::vector<double>& row = transform.emplace_back();
    for (int64_t tap = 0; tap < method.taps(); ++tap)
      row.push_back(std::pow(point, tap) / denominator);
  }
  transform.emplace_back(method.taps()).back() = 1;
  return transform;
}

std::vector<DepthBlock> CutIntoDepthBlocks(const Ints& size, int64_t channels,
                                           const Method& method) {
  const int64_t sharing = method.SharingPieces(size[1]);
  // The transforms of kTiles tiles may take half the L2 cache (an estimate), and a matrix must be
  // shallow enough to be a single block of a PackedMatrix on any CPU.
  constexpr int64_t kTiles = 24;
  constexpr int64_t kLeastChannels = 64;
  constexpr int64_t kOneBlockDepth = 256;
  const int64_t deepest = std::min(
      std::max<int64_t>(ThisHost().cache_bytes / (2 * kTiles * sizeof(float)) / method.positions(),
                        kLeastChannels),
      kOneBlockDepth / sharing / kMaxLanes * kMaxLanes);
  const int64_t cuts = CeilDiv(channels, deepest);
  std::vector<DepthBlock> depth_blocks(1);
  for (int64_t cut = 0; cut < cuts; ++cut) {
    const Range range = Range{0, channels}.Part(cut, cuts, kMaxLanes);
    for (int64_t dy = 0; dy < size[0]; dy += method.taps()) {
      for (int64_t dx = 0; dx < size[1]; dx += sharing * method.taps()) {
        if (depth_blocks.back().channels > 0 &&
            depth_blocks.back().channels + range.size() > deepest)
          depth_blocks.emplace_back();
        depth_blocks.back().segments.push_back({dy, dx, range});
        depth_blocks.back().channels += range.size();
      }
    }
  }
  return depth_blocks;
}

// Transforms and packs the block's weights for each position. `weights` are [filter][tap][channel].
void PackDepthBlock(const Tensor& weights, const Ints& size, const Method& method,
                    const DepthBlock& depth_block) {
  const auto transform = KernelTransform(method);
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[2];
  const int64_t sharing = method.SharingPieces(size[1]);
  const int64_t depth = sharing * depth_block.channels;
  std::vector<float> transformed(filters * depth);
  std::vector<const float*> taps;
  std::vector<float> factors;
  // `columns` are the columns of the window that the piece covers.
  const auto transform_piece = [&](int64_t position, const Segment& segment, Range columns,
                                   float* out) {
    taps.clear();
    factors.clear();
    for (int64_t y = 0; y < std::min(method.taps(), size[0] - segment.dy); ++y) {
      for (int64_t x = 0; x < columns.size(); ++x) {
        const double factor =
            transform[position / method.tile][y] * transform[position % method.tile][x];
        if (factor == 0) continue;
        taps.push_back(weights.data<float>() +
                       ((segment.dy + y) * size[1] + columns.begin + x) * channels +
                       segment.channels.begin);
        factors.push_back(static_cast<float>(factor));
      }
    }
    factors.push_back(0);  // Without this an empty list would be null, which asks for the maximum.
    Kernels().blend({taps.data(), factors.data(), std::ssize(taps), size[0] * size[1] * channels,
                     out, depth, filters, segment.channels.size()});
  };
  for (int64_t position = 0; position < method.positions(); ++position) {
    float* out = transformed.data();
    for (int64_t piece = 0; piece < sharing; ++piece) {
      for (const Segment& segment : depth_block.segments) {
        const int64_t first = segment.dx + piece * method.outputs;
        const int64_t count = piece + 1 < sharing ? method.outputs : method.taps();
        transform_piece(position, segment, {first, std::min(size[1], first + count)}, out);
        out += segment.channels.size();
      }
    }
    depth_block.matrices[position].Fill({transformed.data(), 1, depth});
  }
}

}  // namespace

// The costs in cycles are
//
//   im2col = gemm over all cells + one cycle for each vector that is gathered
//   method = positions * (gemm over all tiles + kTransformCycles * vectors transformed in and out)
//
// A method must cost less than kMargin * im2col, or the direct convolution that stands in for that
// in bf16. The constants are estimates.
std::optional<Method> ChooseMethod(const Source& source) {
  constexpr double kMargin = 0.85;
  const ir::Node& node = source.node;
  const ir::Shape& shape = node.shape_before_epilogue;
  const Ints& dilation = node.As<ir::Conv>()->window.dilation;
  const Ints kernel = ir::ToInts(node.inputs[1]->shape);
  const int64_t lanes = Kernels().lanes;
  const auto gemm = [&](int64_t rows, int64_t depth, const GemmFormat& format) {
    const PackedMatrix matrix(depth, kernel[0], format);
    return LayerCycles(matrix, matrix.Cycles(rows));
  };
  const int64_t batch = std::max<int64_t>(1, shape[0].Typical());
  const int64_t height = std::max<int64_t>(1, shape[1].Typical());
  const int64_t width = std::max<int64_t>(1, shape[2].Typical());
  const int64_t depth = kernel[1] * kernel[2] * kernel[3];
  const int64_t cells = batch * height * width;
  const double im2col = gemm(cells, depth, ChooseFormat(ProblemOf(source, depth, kernel[0]))) +
                        static_cast<double>(cells) * depth / lanes;
  double least = kMargin * DirectBf16Cycles(source, cells).value_or(im2col);
  std::optional<Method> best;
  for (const Method& method : kMethods) {
    const int64_t tiles = batch * Tiling(height, dilation[0], method).count() *
                          Tiling(width, dilation[1], method).count();
    const int64_t pieces = method.Pieces(kernel[2]) * method.Pieces(kernel[3]);
    const int64_t transformed = pieces / method.SharingPieces(kernel[3]);
    const double transforms = kTransformCycles * tiles *
                              (transformed * CeilDiv(kernel[1], lanes) + CeilDiv(kernel[0], lanes));
    const double cost = method.positions() *
                        (gemm(tiles, pieces * kernel[1],
                              TileFormat(method, pieces * kernel[1], kernel[0], source.precision)) +
                         transforms);
    if (cost < least) {
      least = cost;
      best = method;
    }
  }
  return best;
}

std::vector<DepthBlock> PackWeights(const Source& source, const Tensor& weights,
                                    const Method& method) {
  const Ints& size = source.node.As<ir::Conv>()->window.size;
  std::vector<DepthBlock> depth_blocks = CutIntoDepthBlocks(size, weights.shape()[2], method);
  // The blocks must have the same panels, and so the same format. The narrow one needs even depths.
  const auto format_of = [&](const DepthBlock& depth_block) {
    return &TileFormat(method, method.SharingPieces(size[1]) * depth_block.channels,
                       weights.shape()[0], source.precision);
  };
  const GemmFormat* format = format_of(depth_blocks[0]);
  for (const DepthBlock& depth_block : depth_blocks) {
    if (format_of(depth_block) != format) format = &PlainFormat();
  }
  for (DepthBlock& depth_block : depth_blocks) {
    const PackedMatrix shape(method.SharingPieces(size[1]) * depth_block.channels,
                             weights.shape()[0], *format);
    depth_block.matrices.assign(method.positions(), shape);
    for (PackedMatrix& matrix : depth_block.matrices)
      matrix.Place(source.store.Allocate(shape.size()));
    source.store.FillSoon(method.positions() * shape.size(), [weights, size, method, depth_block] {
      PackDepthBlock(weights, size, method, depth_block);
    });
  }
  return depth_blocks;
}

}  // namespace skiff::cpu::winograd

// Convolution by Winograd's method. The image is cut into overlapping tiles; transformed, a tile
// needs one product for each of its positions instead of one for each output and tap. Across
// channels, each position is then a matrix product.
//
// A kernel that is larger than the method's own is cut into pieces, which act as more input
// channels. Where pieces can lie a tile apart, a tile's second piece sees the cells of the next
// tile's first, and the two share one transform. With dilation d, every d-th cell forms an
// undilated image of its own, a phase.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backends/cpu/exec/epilogue.h"
#include "backends/cpu/gemm/layer_weights.h"
#include "backends/cpu/gemm/packed_matrix.h"
#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

using kernels::kMaxLanes;

// A tile of `tile` input cells a side gives `outputs` cells a side.
struct Method {
  int64_t tile;
  int64_t outputs;

  int64_t taps() const { return tile - outputs + 1; }
  int64_t positions() const { return tile * tile; }
  int64_t Pieces(int64_t size) const { return CeilDiv(size, taps()); }
  // How many neighbouring pieces of a kernel this wide share their transforms.
  int64_t SharingPieces(int64_t width) const {
    const int64_t pieces = Pieces(width);
    return outputs <= taps() && width <= (pieces - 1) * outputs + taps() ? pieces : 1;
  }
};

// Larger tiles would save more, but lose more than float32 can spare.
constexpr std::array<Method, 4> kMethods = {{{4, 2}, {6, 4}, {6, 5}, {8, 4}}};

// Some channels of the input, under one piece of the kernel and those that share its transforms.
struct Segment {
  int64_t dy;
  int64_t dx;
  Range channels;
};

// Segments whose transforms are in the cache together, and a matrix for each position.
struct Pass {
  std::vector<Segment> segments;
  int64_t channels = 0;  // Of all segments. The matrices have as many for each sharing piece.
  std::vector<PackedMatrix> matrices;
};

struct Winograd {
  ir::Window window;
  Method method;
  int64_t sharing_pieces;
  Epilogue epilogue;
  std::vector<Pass> passes;
  const float* zeros;
};

// The tiles along one axis of the result, phase after phase.
struct Tiling {
  Tiling(int64_t cells, int64_t dilation, const Method& method)
      : phases(std::min(dilation, cells)),
        per_phase(CeilDiv(cells, dilation * method.outputs)),
        span(dilation * method.outputs) {}

  int64_t count() const { return phases * per_phase; }
  // It may lie past the end, in a phase that is shorter than the first.
  int64_t FirstCell(int64_t tile) const { return tile / per_phase + tile % per_phase * span; }

  int64_t phases;
  int64_t per_phase;
  int64_t span;
};

class WinogradTask final : public Task {
 public:
  WinogradTask(const Winograd& layer, const Call& call)
      : layer_(layer),
        method_(layer.method),
        matrix_(layer.passes[0].matrices[0]),
        in_(call.inputs[0]),
        shape_(call.outputs[0].shape),
        out_(layer.epilogue, call),
        slides_(layer.window, call.bind),
        across_(shape_.width, slides_.x.dilation, method_),
        down_(shape_.height, slides_.y.dilation, method_),
        tiles_(shape_.batch * down_.count() * across_.count()),
        gap_(layer.sharing_pieces - 1) {
    const int64_t cache = ThisHost().cache_bytes;
    int64_t weight_bytes = 0;
    double cost = 0;
    for (const Pass& pass : layer.passes) {
      weight_bytes += method_.positions() * pass.matrices[0].size() * sizeof(float);
      cost += method_.positions() *
              (pass.matrices[0].Cycles(tiles_) + 3.0 * tiles_ * pass.channels / Kernels().lanes);
      in_pitch_ = std::max(in_pitch_, RoundUp(pass.channels, kMaxLanes));
    }
    out_pitch_ = RoundUp(shape_.channels, kMaxLanes);
    const int64_t tile_bytes = method_.positions() * (in_pitch_ + out_pitch_) * sizeof(float);
    const bool is_resident = weight_bytes <= cache / 2;
    block_tiles_ =
        std::min(tiles_, is_resident ? std::clamp<int64_t>(cache / 4 / tile_bytes / 8 * 8, 16, 48)
                                     : std::clamp<int64_t>(cache * 2 / 3 / tile_bytes / 6 * 6,
                                                           weight_bytes > 4 * cache ? 48 : 24, 96));
    const int64_t slots = block_tiles_ + gap_ * (CeilDiv(block_tiles_, across_.per_phase) + 1);
    // The odd line keeps the positions out of each other's cache sets.
    const auto position_pitch = [&](int64_t pitch) {
      return (slots * pitch / kMaxLanes | 1) * kMaxLanes;
    };
    in_position_pitch_ = position_pitch(in_pitch_);
    out_position_pitch_ = position_pitch(out_pitch_);
    in_at_ = AddScratch(method_.positions() * in_position_pitch_);
    out_at_ = AddScratch(method_.positions() * out_position_pitch_);
    int64_t prepare_size = 0;
    for (const Pass& pass : layer.passes)
      prepare_size = std::max(prepare_size, pass.matrices[0].PrepareSize(slots));
    prepared_at_ = AddScratch(prepare_size);

    Divide(cost, call.threads, tiles_ * matrix_.panels());
    const int64_t sharers = std::min<int64_t>(parts, call.threads);
    // Threads that share the columns out each transform all of their tiles.
    column_parts_ = matrix_.ColumnShares(sharers, tiles_, 1, 0.4);
    const int64_t down = sharers / column_parts_;
    parts = down * std::clamp<int64_t>(tiles_ / down / block_tiles_ / 2, 1, parts / sharers) *
            column_parts_;
    if (slides_.y.dilation > 1) return;
    banding = Banding{method_.outputs, block_tiles_ * method_.outputs * method_.outputs,
                      std::min(weight_bytes, cache / 2) + scratch_bytes, true};
  }

  void RunPart(int64_t part, const Lane& lane) const override {
    Run(Range{0, tiles_}.Part(part / column_parts_, parts / column_parts_),
        Range{0, matrix_.panels()}.Part(part % column_parts_, column_parts_), lane);
  }

  void RunRows(Range rows, const Lane& lane) const override {
    const int64_t first =
        rows.begin / shape_.height * down_.count() + rows.begin % shape_.height / method_.outputs;
    Run({first * across_.count(),
         (first + CeilDiv(rows.size(), method_.outputs)) * across_.count()},
        {0, matrix_.panels()}, lane);
  }

  Range InputRows(Range rows) const override {
    Slide covered = slides_.y;
    covered.size = RoundUp(covered.size, method_.taps());
    return covered.Reach({rows.begin, RoundUp(rows.end, method_.outputs)}, in_.height);
  }

 private:
  // Neighbouring tiles of one row and phase.
  struct Strip {
    int64_t image;
    int64_t y;  // Of the first output cell.
    int64_t x;
    int64_t count;
    int64_t slot;  // Of the first tile, in the scratch of its block.
  };

  // Returns the slot after the last tile.
  template <typename Visitor>
  int64_t ForEachStrip(Range tiles, Visitor visit) const {
    int64_t slot = 0;
    for (int64_t tile = tiles.begin; tile < tiles.end;) {
      const int64_t row = tile / across_.count();
      const int64_t count = std::min(tiles.end, RoundUp(tile + 1, across_.per_phase)) - tile;
      visit(Strip{row / down_.count(), down_.FirstCell(row % down_.count()),
                  across_.FirstCell(tile % across_.count()), count, slot});
      tile += count;
      slot += count + gap_;
    }
    return slot - gap_;
  }

  void Run(Range tiles, Range panels, const Lane& lane) const {
    const int64_t blocks = CeilDiv(tiles.size(), block_tiles_);
    const Range columns{matrix_.Panel(panels.begin).begin, matrix_.Panel(panels.end - 1).end};
    for (int64_t i = 0; i < blocks; ++i) {
      const Range block = tiles.Part(i, blocks, block_tiles_ % 2 == 0 ? 2 : 1);
      for (const Pass& pass : layer_.passes) {
        const int64_t slots =
            ForEachStrip(block, [&](const Strip& strip) { TransformInput(strip, pass, lane); });
        const int64_t ahead =
            &pass == &layer_.passes.back() ? std::min(block.size(), tiles.end - block.end) : 0;
        Multiply(pass, slots, panels, {block.end, block.end + ahead}, lane);
      }
      ForEachStrip(block, [&](const Strip& strip) { TransformOutput(strip, columns, lane); });
    }
  }

  // A row of a product runs on into the next slots, if they are its later pieces.
  int64_t SlotPitch(const Pass& pass) const { return gap_ > 0 ? pass.channels : in_pitch_; }

  void TransformInput(const Strip& strip, const Pass& pass, const Lane& lane) const {
    float* out = lane.ScratchAt(in_at_) + strip.slot * SlotPitch(pass);
    const int64_t step = slides_.x.dilation;
    for (const Segment& segment : pass.segments) {
      // The kernel sees only the input cells of this phase.
      const int64_t x = slides_.x.InputIndex(strip.x, segment.dx);
      const int64_t phase = x - FloorDiv(x, step) * step;
      kernels::WinogradInputArgs args{{},
                                      layer_.zeros,
                                      FloorDiv(x, step),
                                      method_.outputs,
                                      strip.count + gap_,
                                      CeilDiv(in_.width - phase, step),
                                      in_.pitch() * step,
                                      segment.channels.size(),
                                      out,
                                      SlotPitch(pass),
                                      in_position_pitch_};
      for (int64_t i = 0; i < method_.tile; ++i) {
        const int64_t y = slides_.y.InputIndex(strip.y, segment.dy + i);
        if (y >= 0 && y < in_.height)
          args.rows[i] = in_.Row(lane, strip.image * in_.height + y) + phase * in_.pitch() +
                         segment.channels.begin;
      }
      Kernels().winograd_input(static_cast<int>(method_.tile), args);
      out += segment.channels.size();
    }
  }

  // One position's share of the input cells that these tiles are the first to read.
  void FetchInput(Range tiles, int64_t position, const Lane& lane) const {
    const int64_t row = position / method_.tile;
    ForEachStrip(tiles, [&](const Strip& strip) {
      const int64_t y = slides_.y.InputIndex(strip.y, row);
      if (y < 0 || y >= in_.height) return;
      const Range cells = Range{strip.x, strip.x + strip.count * method_.outputs}.Part(
          position % method_.tile, method_.tile);
      const float* start = in_.Row(lane, strip.image * in_.height + y);
      for (int64_t at = cells.begin * in_.pitch(); at < cells.end * in_.pitch(); at += kMaxLanes)
        __builtin_prefetch(start + at, 0, 2);
    });
  }

  // The transforms would wait for memory, so the products fetch the input of the `next` tiles.
  void Multiply(const Pass& pass, int64_t slots, Range panels, Range next, const Lane& lane) const {
    for (int64_t position = 0; position < method_.positions(); ++position) {
      if (in_.pitch() * slides_.x.dilation <= in_.channels * 3 / 2)
        FetchInput(next, position, lane);
      const PackedMatrix& matrix = pass.matrices[position];
      const LeftBlock left =
          matrix.Prepare(lane.ScratchAt(in_at_) + position * in_position_pitch_, SlotPitch(pass),
                         slots, 0, lane.ScratchAt(prepared_at_));
      float* out = lane.ScratchAt(out_at_) + position * out_position_pitch_;
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        kernels::GemmArgs args{.rows = slots,
                               .accumulate = &pass != layer_.passes.data(),
                               .out = {out + matrix.Panel(panel).begin, out_pitch_}};
        matrix.FetchNextPanel(0, panel, args);
        // After this thread's last panel comes its first of the next position.
        if (panel + 1 == panels.end && position + 1 < method_.positions())
          args.upcoming = pass.matrices[position + 1].PanelData(0, panels.begin);
        matrix.Multiply(left, 0, panel, args);
      }
    }
  }

  void TransformOutput(const Strip& strip, Range columns, const Lane& lane) const {
    const int64_t step = slides_.x.dilation;
    kernels::WinogradOutputArgs args{
        lane.ScratchAt(out_at_) + strip.slot * out_pitch_ + columns.begin,
        out_pitch_,
        out_position_pitch_,
        out_.bias() + columns.begin,
        columns.size(),
        std::min(method_.outputs, CeilDiv(shape_.height - strip.y, slides_.y.dilation)),
        std::min(strip.count * method_.outputs, CeilDiv(shape_.width - strip.x, step))};
    if (args.width == 0) return;
    const auto first_cell = [&](int64_t i) {
      return (strip.image * shape_.height + strip.y + i * slides_.y.dilation) * shape_.width +
             strip.x;
    };
    for (int64_t i = 0; i < args.height; ++i) {
      kernels::Target& row = args.rows[i] = out_.At(lane, first_cell(i), columns.begin).target;
      row.pitch *= step;
      row.head.residual_pitch *= step;
    }
    Kernels().winograd_output(static_cast<int>(method_.tile), static_cast<int>(method_.outputs),
                              args);
    const int64_t together = step == 1 ? args.width : 1;
    for (int64_t i = 0; i < args.height; ++i) {
      for (int64_t x = 0; x < args.width; x += together)
        out_.ApplyTail(lane, {first_cell(i) + x * step, first_cell(i) + x * step + together},
                       columns);
    }
  }

  const Winograd& layer_;
  Method method_;
  const PackedMatrix& matrix_;  // All have its panels.
  Image in_;
  ImageShape shape_;
  Output out_;
  Slides slides_;
  Tiling across_;
  Tiling down_;
  int64_t tiles_;
  int64_t gap_;  // The slots after a strip for what only the later pieces of its tiles see.
  int64_t block_tiles_ = 0;
  int64_t column_parts_ = 1;
  int64_t in_pitch_ = 0;
  int64_t out_pitch_ = 0;
  int64_t in_position_pitch_ = 0;
  int64_t out_position_pitch_ = 0;
  int64_t in_at_ = 0;
  int64_t out_at_ = 0;
  int64_t prepared_at_ = 0;
};

// Scaling is one more pass over the tiles, which needs wider layers to pay than elsewhere. Only the
// smallest tile leaves room for the error of paired products.
PackedMatrix::Format TileFormat(const Method& method, int64_t depth, int64_t filters,
                                Precision precision) {
  using enum PackedMatrix::Format;
  const PackedMatrix::Format fastest = PackedMatrix::Fastest(depth, filters, precision);
  const bool pays =
      fastest == kInt16 ? filters >= 3 * Kernels().lanes : fastest != kPaired || method.tile == 4;
  return pays ? fastest : kPlain;
}

// The cheapest method at the typical shape, if it clearly beats the direct product.
std::optional<Method> ChooseMethod(const Source& source) {
  const ir::Node& node = source.node;
  const ir::Shape& shape = node.shape_before_epilogue;
  const Ints& dilation = node.As<ir::Conv>()->window.dilation;
  const Ints kernel = ir::ToInts(node.inputs[1]->shape);
  const int64_t lanes = Kernels().lanes;
  const auto product = [&](int64_t rows, int64_t depth, PackedMatrix::Format format) {
    const PackedMatrix matrix(depth, kernel[0], format);
    constexpr double kBytesPerCycle = 5.5;  // From memory, which the products can hide.
    return std::max(matrix.Cycles(rows), matrix.size() * sizeof(float) / kBytesPerCycle);
  };
  const int64_t batch = std::max<int64_t>(1, shape[0].Typical());
  const int64_t height = std::max<int64_t>(1, shape[1].Typical());
  const int64_t width = std::max<int64_t>(1, shape[2].Typical());
  const int64_t depth = kernel[1] * kernel[2] * kernel[3];
  double least =
      0.85 * (product(batch * height * width, depth, FormatOf(source, depth, kernel[0])) +
              static_cast<double>(batch * height * width) * depth / lanes);
  std::optional<Method> best;
  for (const Method& method : kMethods) {
    const int64_t tiles = batch * Tiling(height, dilation[0], method).count() *
                          Tiling(width, dilation[1], method).count();
    const int64_t pieces = method.Pieces(kernel[2]) * method.Pieces(kernel[3]);
    const int64_t transformed = pieces / method.SharingPieces(kernel[3]);
    const double transforms =
        3.0 * tiles * (transformed * CeilDiv(kernel[1], lanes) + CeilDiv(kernel[0], lanes));
    const double cost =
        method.positions() *
        (product(tiles, pieces * kernel[1],
                 TileFormat(method, pieces * kernel[1], kernel[0], source.precision)) +
         transforms);
    if (cost < least) {
      least = cost;
      best = method;
    }
  }
  return best;
}

// [position][tap]: the value of a tap's power at the position's point, over Lagrange's denominator.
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

std::vector<Pass> CutIntoPasses(const Ints& size, int64_t channels, const Method& method) {
  const int64_t sharing = method.SharingPieces(size[1]);
  // The transforms of 24 tiles may take half the cache, and a matrix is one block.
  const int64_t deepest = std::min(
      std::max<int64_t>(ThisHost().cache_bytes / (48 * sizeof(float)) / method.positions(), 64),
      256 / sharing / kMaxLanes * kMaxLanes);
  const int64_t cuts = CeilDiv(channels, deepest);
  std::vector<Pass> passes(1);
  for (int64_t cut = 0; cut < cuts; ++cut) {
    const Range range = Range{0, channels}.Part(cut, cuts, kMaxLanes);
    for (int64_t dy = 0; dy < size[0]; dy += method.taps()) {
      for (int64_t dx = 0; dx < size[1]; dx += sharing * method.taps()) {
        if (passes.back().channels > 0 && passes.back().channels + range.size() > deepest)
          passes.emplace_back();
        passes.back().segments.push_back({dy, dx, range});
        passes.back().channels += range.size();
      }
    }
  }
  return passes;
}

// `weights` are [filter][tap][channel].
void PackPass(const Tensor& weights, const Ints& size, const Method& method, Source& source,
              Pass& pass) {
  const auto transform = KernelTransform(method);
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[2];
  const int64_t sharing = method.SharingPieces(size[1]);
  const int64_t depth = sharing * pass.channels;
  std::vector<float> transformed(filters * depth);
  std::vector<const float*> taps;
  std::vector<float> factors;
  // `columns` are those of the kernel that the piece has.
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
    factors.push_back(0);  // An empty list would ask for the maximum.
    Kernels().blend({taps.data(), factors.data(), std::ssize(taps), size[0] * size[1] * channels,
                     out, depth, filters, segment.channels.size()});
  };
  for (int64_t position = 0; position < method.positions(); ++position) {
    float* out = transformed.data();
    for (int64_t piece = 0; piece < sharing; ++piece) {
      for (const Segment& segment : pass.segments) {
        const int64_t first = segment.dx + piece * method.outputs;
        const int64_t count = piece + 1 < sharing ? method.outputs : method.taps();
        transform_piece(position, segment, {first, std::min(size[1], first + count)}, out);
        out += segment.channels.size();
      }
    }
    PackedMatrix& matrix = pass.matrices.emplace_back(
        depth, filters, TileFormat(method, depth, filters, source.precision));
    matrix.Pack({transformed.data(), 1, depth}, source.store.Allocate(matrix.size()));
  }
}

}  // namespace

std::unique_ptr<Kernel> TryWinograd(Source& source) {
  const ir::Conv& conv = *source.node.As<ir::Conv>();
  if (conv.groups != 1 || conv.window.stride != Ints{1, 1}) return nullptr;
  const std::optional<Method> method = ChooseMethod(source);
  if (!method) return nullptr;

  const Tensor weights = TapsBeforeChannels(source.Pack(1));
  const int64_t channels = weights.shape()[2];
  Winograd layer{conv.window,
                 *method,
                 method->SharingPieces(conv.window.size[1]),
                 Epilogue::WithHead(source, weights.shape()[0]),
                 CutIntoPasses(conv.window.size, channels, *method),
                 source.store.Allocate(channels)};
  for (Pass& pass : layer.passes) PackPass(weights, conv.window.size, *method, source, pass);
  return MakeKernel<WinogradTask>(
      std::move(layer), Format("conv {} winograd{}", WindowName(conv.window), method->tile));
}

}  // namespace skiff::cpu

// Runs the operations that only move elements: the copies that the layout asks for, and
// DepthToSpace.
#include <algorithm>
#include <vector>

#include "backends/cpu/host.h"
#include "backends/cpu/ops/image.h"
#include "backends/cpu/ops/operations.h"

namespace skiff::cpu {
namespace {

// A strided copy as planes that the vector kernels can copy or transpose.
class Planes {
 public:
  Planes() = default;
  Planes(std::span<const int64_t> shape, std::span<const int64_t> from, std::span<const int64_t> to,
         size_t element_size)
      : loops_(shape, {from, to}), element_size_(element_size) {
    std::vector<Axis> outer = loops_.outer();
    columns_ = loops_.row();
    if (element_size != sizeof(float) || columns_.strides[1] != 1) return;
    is_transposed_ = columns_.strides[0] != 1;
    auto second =
        std::ranges::find_if(outer, [](const Axis& axis) { return axis.strides[0] == 1; });
    if (is_transposed_ && second == outer.end()) return;
    if (!is_transposed_ && !outer.empty()) second = outer.end() - 1;
    if (second != outer.end()) {
      rows_ = *second;
      outer.erase(second);
    }
    loops_ = StridedLoops<2>(std::move(outer), columns_);
    has_planes_ = true;
  }

  void Copy(const std::byte* from, std::byte* to, int64_t part = 0, int64_t parts = 1) const {
    Range planes{0, loops_.row_count()};
    Range rows{0, rows_.extent};
    Range columns{0, columns_.extent};
    Range& shared = !has_planes_ || planes.size() >= 4 * parts ? planes
                    : rows.size() > columns.size()             ? rows
                                                               : columns;
    shared = shared.Part(part, parts, &shared == &planes ? 1 : kernels::kMaxLanes);
    if (!has_planes_) return CopyRows(loops_, planes.begin, planes.end, element_size_, from, to);
    loops_.ForRows(planes.begin, planes.end, [&](const auto& at) {
      const auto corner = [&](int side) {
        return at[side] + rows.begin * rows_.strides[side] + columns.begin * columns_.strides[side];
      };
      const float* in = reinterpret_cast<const float*>(from) + corner(0);
      float* out = reinterpret_cast<float*>(to) + corner(1);
      if (is_transposed_)
        return Kernels().transpose(
            {in, columns_.strides[0], out, rows_.strides[1], columns.size(), rows.size()});
      Kernels().copy({in, rows_.strides[0], out, rows_.strides[1], rows.size(), columns.size()});
    });
  }

 private:
  using Axis = StridedLoops<2>::Axis;

  StridedLoops<2> loops_;
  size_t element_size_ = 0;
  Axis rows_;  // These are the axes of a plane of the target.
  Axis columns_;
  bool has_planes_ = false;
  bool is_transposed_ = false;
};

class CopyTask final : public Task {
 public:
  CopyTask(std::monostate, const Call& call)
      : in_(call.inputs[0]),
        out_(call.outputs[0]),
        whole_(out_.shape, in_.strides, out_.strides, SizeOf(in_.dtype)) {
    // The rate is an estimate.
    constexpr double kElementsPerCycle = 4;
    Divide(Volume(out_.shape) / kElementsPerCycle, call.threads, INT64_MAX);
    if (out_.shape.size() == 4 && out_.dtype == DType::kFloat32) {
      const auto within_row = [](const Ints& values) { return std::span(values).subspan(2); };
      row_ = Planes(within_row(out_.shape), within_row(in_.strides), within_row(out_.strides),
                    sizeof(float));
      // A row that is spread thinly over the input is better copied with its neighbours.
      if (in_.strides[3] <= 1 || in_.strides[2] == 1) banding = Banding{.cells = 1};
    }
  }

  void RunPart(int64_t part, const ThreadContext& context) const override {
    whole_.Copy(in_.Bytes(context), out_.Bytes(context), part, parts);
  }

  void RunRows(Range rows, const ThreadContext& context) const override {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      row_.Copy(reinterpret_cast<std::byte*>(in_.ImageRow(context, row)),
                reinterpret_cast<std::byte*>(out_.ImageRow(context, row)));
    }
  }

 private:
  Operand in_;
  Operand out_;
  Planes whole_;
  Planes row_;
};

class DepthToSpaceTask final : public ImageTask {
 public:
  DepthToSpaceTask(const ir::DepthToSpace& op, const Call& call)
      : in_(call.inputs[0]), out_(call.outputs[0]), down_(op.block[0]), across_(op.block[1]) {
    constexpr double kVectorCycles = 2;  // An estimate, for a load and a store.
    DivideRows(static_cast<double>(out_.rows()) * in_.width *
                   CeilDiv(across_ * out_.channels, Kernels().lanes) * kVectorCycles,
               call.threads, out_.rows());
    banding = Banding{.cells = 1, .has_window = true};
  }

  Range InputRows(Range rows) const override {
    return {rows.begin / down_, CeilDiv(rows.end, down_)};
  }

 private:
  void RunRow(int64_t row, const ThreadContext& context) const override {
    const float* in = in_.Row(context, row / down_) + row % down_ * across_ * out_.channels;
    float* out = out_.Row(context, row);
    const int64_t together = out_.pitch() == out_.channels ? across_ : 1;
    for (int64_t x = 0; x < across_; x += together) {
      Kernels().copy({in + x * out_.channels, in_.pitch(), out + x * out_.pitch(),
                      across_ * out_.pitch(), in_.width, together * out_.channels});
    }
  }

  Image in_;
  Image out_;
  int64_t down_;
  int64_t across_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCopy() {
  return MakeKernel<CopyTask>(std::monostate(), {}, {.moves_words = true});
}

std::unique_ptr<Kernel> MakeDepthToSpace(const Source& source) {
  return MakeKernel<DepthToSpaceTask>(*source.node.As<ir::DepthToSpace>(), {},
                                      {.moves_words = true});
}

}  // namespace skiff::cpu

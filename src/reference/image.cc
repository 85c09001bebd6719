// The reference kernels for convolution, pooling and resizing, on channels-last images.
#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "base/limits.h"
#include "reference/kernels.h"
#include "reference/sampling.h"

namespace skiff::reference {
namespace {

template <typename T>
void Convolve(const ir::Conv& op, const Call& call) {
  const Ints& in_shape = call.in[0].shape();
  const Ints& out_shape = call.out[0].shape();
  const ir::Window& window = op.window;
  const Ints pad = call.bind(window.pad_before);
  const int64_t taps = Volume(window.size);
  const int64_t inputs = in_shape.back() / op.groups;
  const int64_t outputs = out_shape.back() / op.groups;
  const T* in = call.in[0].data<T>();
  const T* weights = call.in[1].data<T>();
  T* out = call.out[0].data<T>();

  CheckRoomFor(CheckedMultiply(in_shape.back(), taps * sizeof(T)));
  std::vector<T> patch(in_shape.back() * taps);  // The order is [channel, tap], as in a filter.
  Ints cell(out_shape.size() - 1);
  Ints tap(window.size.size());
  do {
    CheckDeadline();
    for (int64_t t = 0; t < taps; ++t, Advance(tap, window.size)) {
      int64_t source = cell[0];
      for (size_t i = 0; i < tap.size() && source >= 0; ++i) {
        const int64_t index = cell[i + 1] * window.stride[i] - pad[i] + tap[i] * window.dilation[i];
        source = index < 0 || index >= in_shape[i + 1] ? -1 : source * in_shape[i + 1] + index;
      }
      for (int64_t c = 0; c < in_shape.back(); ++c)
        patch[c * taps + t] = source < 0 ? 0 : in[source * in_shape.back() + c];
    }
    for (int64_t filter = 0; filter < out_shape.back(); ++filter) {
      const int64_t depth = inputs * taps;
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum +=
            static_cast<double>(patch[filter / outputs * depth + k]) * weights[filter * depth + k];
      *out++ = static_cast<T>(sum);
    }
  } while (Advance(cell, out_shape));
}

template <typename T>
void SampleAxis(const Tensor& input, int axis, const AxisTaps& taps, bool max, Tensor& output) {
  const AroundAxis x(input.shape(), axis);
  T* out = output.data<T>();
  for (int64_t outer = 0; outer < x.outer; ++outer) {
    const T* in = input.data<T>() + outer * x.extent * x.inner;
    for (int64_t cell = 0; cell < output.shape()[axis]; ++cell) {
      CheckDeadline();
      for (int64_t i = 0; i < x.inner; ++i) {
        double result = max ? std::numeric_limits<T>::lowest() : 0;
        for (const Tap& tap : taps[cell]) {
          const auto value = static_cast<double>(in[tap.index * x.inner + i]);
          result = max ? std::max(result, value) : result + value * tap.weight;
        }
        *out++ = ConvertElement<T>(result);
      }
    }
  }
}

// Pools or resizes along one spatial axis after another.
template <typename Op>
void Sample(const Op& op, bool max, const Call& call) {
  const Ints& out_shape = call.out[0].shape();
  const int last = static_cast<int>(out_shape.size()) - 2;
  Tensor current = call.in[0];
  for (int axis = 1; axis <= last; ++axis) {
    Ints shape = current.shape();
    const AxisTaps taps = TapsOf(op, axis - 1, shape[axis], out_shape[axis], call.bind);
    shape[axis] = out_shape[axis];
    Tensor next = axis == last ? call.out[0] : Tensor(current.dtype(), shape);
    VisitType(next.dtype(), [&]<typename T>(T) { SampleAxis<T>(current, axis, taps, max, next); });
    current = next;
  }
}

}  // namespace

void Run(const ir::Conv& op, const Call& call) {
  VisitFloat(call.in[0].dtype(), [&]<typename T>(T) { Convolve<T>(op, call); });
}

void Run(const ir::Pool& op, const Call& call) {
  Sample(op, op.kind == ir::Pool::Kind::kMax, call);
}
void Run(const ir::AdaptivePool& op, const Call& call) { Sample(op, op.max, call); }
void Run(const ir::Resize& op, const Call& call) { Sample(op, false, call); }

}  // namespace skiff::reference

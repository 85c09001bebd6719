// Depthwise convolutions, pools and resizes: sliding windows that keep channels apart. A thread has
// kVectorSize channels.
#include <cfloat>

#include "backends/cuda/kernels/epilogue.cuh"

namespace skiff::cuda {
namespace {

struct Place {
  int image;
  int y;
  int x;
  int channel;
};

__device__ Place PlaceOfThread(const Divisor& vectors, const Divisor& width,
                               const Divisor& height) {
  const auto [cell, vector] = Divide(ThreadIndex(), vectors);
  const auto [line, x] = Divide(cell, width);
  const auto [image, y] = Divide(line, height);
  return {image, y, x, vector * kVectorSize};
}

__device__ int OffsetOf(const Image& in, const Place& place, int y, int x) {
  return place.image * in.image_stride + y * in.y_stride + x * in.x_stride +
         place.channel * in.channel_stride;
}

__device__ bool IsInside(const Image& in, int y, int x) {
  return static_cast<unsigned>(y) < in.height && static_cast<unsigned>(x) < in.width;
}

// This kernel takes any window, any strides and any number of channels.
__global__ void DepthwiseKernel(const __grid_constant__ Depthwise args, const Divisor vectors) {
  const Place place = PlaceOfThread(vectors, args.x.output, args.y.output);
  AwaitInputs();
  if (place.image >= args.images) return;
  const int count = args.channels - place.channel;
  Floats sums[1] = {};
  int weight_at = place.channel;
  for (int i = 0; i < args.y.size.value; ++i) {
    for (int j = 0; j < args.x.size.value; ++j, weight_at += vectors.value * kVectorSize) {
      const int y = place.y * args.y.stride - args.y.pad + i * args.y.dilation;
      const int x = place.x * args.x.stride - args.x.pad + j * args.x.dilation;
      Floats in = {}, weights;
      Vector<float>::Load(args.weights, weight_at).Unpack(weights);
      if (IsInside(args.in, y, x)) {
        LoadFloats(args.in.data, args.in.type, args.in.aligned, OffsetOf(args.in, place, y, x),
                   args.in.channel_stride, count, in);
      }
#pragma unroll
      for (int e = 0; e < kVectorSize; ++e) sums[0][e] += in[e] * weights[e];
    }
  }
  const int row = Divide(ThreadIndex(), vectors).quotient;
  EpilogueRunner<1>(args.epilogue, place.channel, count).FetchAndRun({row}, sums);
}

// This kernel takes aligned images, and windows that are kWidth adjacent cells wide. A thread
// computes a strip of kCells outputs side by side, which share their inputs, and loads kLines lines
// of the window at once.
template <typename T, int kWidth, int kLines, int kCells, int kStride>
__global__ void __launch_bounds__(kThreads / 2)
    StripKernel(const __grid_constant__ Depthwise args, const Divisor vectors,
                const Divisor strips) {
  constexpr int kSpan = (kCells - 1) * kStride + kWidth;
  const Place place = PlaceOfThread(vectors, strips, args.y.output);
  const int first_x = place.x * kCells;
  const int top = place.y * args.y.stride - args.y.pad;
  const int left = first_x * args.x.stride - args.x.pad;
  int rows[kCells];
#pragma unroll
  for (int c = 0; c < kCells; ++c) {
    const int row = (place.image * args.y.output.value + place.y) * args.x.output.value + first_x;
    rows[c] = first_x + c < args.x.output.value ? row + c : -1;
  }
  EpilogueRunner<kCells> epilogue(args.epilogue, place.channel, kVectorSize);
  Vector<float> weights[kLines][kWidth];
  const auto fetch_weights = [&](int line) {
#pragma unroll
    for (int i = 0; i < kLines * kWidth; ++i) {
      weights[i / kWidth][i % kWidth] = Vector<float>::Load(
          args.weights, (line * kWidth + i) * vectors.value * kVectorSize + place.channel);
    }
  };
  if (kCells == 1) epilogue.FetchConstants();
  fetch_weights(0);
  AwaitInputs();
  if (place.image >= args.images) return;

  Floats sums[kCells] = {};
#pragma unroll 1
  for (int line = 0; line < args.y.size.value; line += kLines) {
    Vector<T> in[kLines][kSpan] = {};
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
#pragma unroll
      for (int j = 0; j < kSpan; ++j) {
        const int y = top + (line + i) * args.y.dilation;
        if (IsInside(args.in, y, left + j))
          in[i][j] = Vector<T>::Load(args.in.data, OffsetOf(args.in, place, y, left + j));
      }
    }
    if (line > 0) fetch_weights(line);
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
#pragma unroll
      for (int j = 0; j < kSpan; ++j) {
        Floats x;
        in[i][j].Unpack(x);
#pragma unroll
        for (int c = 0; c < kCells; ++c) {
          const int tap = j - c * kStride;
          if (tap < 0 || tap >= kWidth) continue;
          Floats w;
          weights[i][tap].Unpack(w);
#pragma unroll
          for (int e = 0; e < kVectorSize; ++e) sums[c][e] += x[e] * w[e];
        }
      }
    }
  }
  if (kCells > 1) epilogue.FetchConstants();
  if constexpr (sizeof(T) < 4) {
#pragma unroll
    for (Floats& cell : sums) ApplyScale(args.in.type, cell);
  }
  epilogue.Run(rows, sums);
}

template <typename T, int kWidth, int kLines, int kCells, int kStride = 1>
void LaunchStrips(const Queue& queue, const Depthwise& args) {
  const Divisor vectors(args.channels / kVectorSize);
  const Divisor strips(Blocks(args.x.output.value, kCells));
  const int64_t items = int64_t{args.images} * args.y.output.value * strips.value * vectors.value;
  Start<StripKernel<T, kWidth, kLines, kCells, kStride>>(
      queue, ThreadEach(queue, items, kThreads / 2), args, vectors, strips);
}

template <typename T>
void LaunchStrips(const Queue& queue, const Depthwise& args) {
  const int64_t items = int64_t{args.images} * args.y.output.value * args.x.output.value *
                        args.channels / kVectorSize;
  // If all the threads fit on the device at once, the kernel takes as long as one thread, and so
  // each should have only one cell.
  const bool small = items < int64_t{queue.multiprocessors} * 512 || args.x.stride > 2;
  if (args.x.size.value == 5) {
    if (small || args.x.stride != 1) return LaunchStrips<T, 5, 1, 1>(queue, args);
    return LaunchStrips<T, 5, 1, 4>(queue, args);
  }
  if (small) return LaunchStrips<T, 3, 3, 1>(queue, args);
  if (args.x.stride == 1) return LaunchStrips<T, 3, 1, 4>(queue, args);
  LaunchStrips<T, 3, 1, 2, 2>(queue, args);
}

__global__ void SampleKernel(const __grid_constant__ Sample args, const Divisor vectors) {
  const Place place = PlaceOfThread(vectors, args.x.output, args.y.output);
  const int row = Divide(ThreadIndex(), vectors).quotient;
  const int first_y = args.y.starts[place.y];
  const int end_y = args.y.starts[place.y + 1];
  const int first_x = args.x.starts[place.x];
  const int end_x = args.x.starts[place.x + 1];
  AwaitInputs();
  if (row >= args.cells) return;
  const int count = args.channels - place.channel;
  Floats result[1];
#pragma unroll
  for (float& value : result[0]) value = args.max ? -FLT_MAX : 0;
  const auto add = [&](const Floats& in, float weight) {
#pragma unroll
    for (int e = 0; e < kVectorSize; ++e) {
      float& sum = result[0][e];
      sum = args.max ? fmaxf(sum, in[e]) : sum + in[e] * weight;
    }
  };
  constexpr int kBatch = 3;  // A thread loads this many taps at once.
  const bool batches = args.in.type.bytes() < 4 && args.in.aligned && count >= kVectorSize;
  for (int i = first_y; i < end_y; ++i) {
    const int2 y = args.y.taps[i];
    const auto offset_of = [&](int j) { return OffsetOf(args.in, place, y.x, args.x.taps[j].x); };
    const auto weight_of = [&](int j) {
      return args.average ? 1 : __int_as_float(y.y) * __int_as_float(args.x.taps[j].y);
    };
    Floats in;
    int j = first_x;
    for (; batches && j + kBatch <= end_x; j += kBatch) {
      NarrowVector batch[kBatch];
#pragma unroll
      for (int b = 0; b < kBatch; ++b)
        batch[b] = NarrowVector::Load(args.in.data, args.in.type.dtype, offset_of(j + b));
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        batch[b].Unpack(args.in.type.dtype, in);
        ApplyScale(args.in.type, in);
        add(in, weight_of(j + b));
      }
    }
#pragma unroll 1
    for (; j < end_x; ++j) {
      LoadFloats(args.in.data, args.in.type, args.in.aligned, offset_of(j), args.in.channel_stride,
                 count, in);
      add(in, weight_of(j));
    }
  }
  if (args.average && first_y < end_y && first_x < end_x) {
    const float divisor =
        __int_as_float(args.y.taps[first_y].y) * __int_as_float(args.x.taps[first_x].y);
#pragma unroll
    for (float& value : result[0]) value /= divisor;
  }
  EpilogueRunner<1>(args.epilogue, place.channel, count).FetchAndRun({row}, result);
}

}  // namespace

void Launch(const Queue& queue, const Depthwise& args) {
  if (TryLaunchWalk(queue, args)) return;
  const int width = args.x.size.value;
  if (args.in.aligned && args.channels % kVectorSize == 0 && args.x.dilation == 1 &&
      (width == 5 || (width == 3 && args.y.size.value == 3))) {
    return WithElementType(args.in.type.dtype,
                           [&]<typename T>(T) { LaunchStrips<T>(queue, args); });
  }
  const Divisor vectors(Blocks(args.channels, kVectorSize));
  const int64_t cells = int64_t{args.images} * args.y.output.value * args.x.output.value;
  Start<DepthwiseKernel>(queue, ThreadEach(queue, cells * vectors.value), args, vectors);
}

void Launch(const Queue& queue, const Sample& args) {
  const Divisor vectors(Blocks(args.channels, kVectorSize));
  Start<SampleKernel>(queue, ThreadEach(queue, int64_t{args.cells} * vectors.value), args, vectors);
}

}  // namespace skiff::cuda

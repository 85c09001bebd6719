// The transforms of Winograd's convolution, derived at compile time from the interpolation points.
// Positions are in the order 0, +p, -p for each point p, and infinity. A pair of points shares its
// even and odd sums, which halves the work.
#include "backends/cpu/kernels/simd.h"

namespace skiff::cpu::kernels::SKIFF_ISA {
namespace {

struct Coefficients {
  float of[kMaxTile / 2] = {1};
};

// Returns the coefficients of the product of (y - p * p) over all points p but `skipped`, by rising
// powers of y.
template <int Tile>
constexpr Coefficients VanishingPolynomial(int skipped) {
  Coefficients product;
  for (int j = 0; j < Tile / 2 - 1; ++j) {
    if (j == skipped) continue;
    const float square = kWinogradPoints<Tile>[j] * kWinogradPoints<Tile>[j];
    for (int k = kMaxTile / 2 - 1; k >= 0; --k)
      product.of[k] = (k > 0 ? product.of[k - 1] : 0) - square * product.of[k];
  }
  return product;
}

// Evaluates that polynomial, with x[0], x[2], ... in place of the powers of y.
template <int Tile, int Skipped>
HWY_INLINE Vector Combine(const Vector* x) {
  constexpr Coefficients kPolynomial = VanishingPolynomial<Tile>(Skipped);
  constexpr int kDegree = Tile / 2 - (Skipped < 0 ? 1 : 2);
  Vector sum = x[2 * kDegree];
  SKIFF_UNROLL for (int k = 0; k < kDegree; ++k) sum =
      hn::MulAdd(x[2 * k], Splat(kPolynomial.of[k]), sum);
  return sum;
}

// The input transform along one axis: y = B^T x.
template <int Tile, int Pair = 0>
HWY_INLINE void Forward(const Vector (&x)[Tile], Vector (&y)[Tile]) {
  if constexpr (Pair < Tile / 2 - 1) {
    const Vector even = Combine<Tile, Pair>(x + 2);
    const Vector odd = Combine<Tile, Pair>(x + 1);
    const Vector point = Splat(kWinogradPoints<Tile>[Pair]);
    y[2 * Pair + 1] = hn::MulAdd(odd, point, even);
    y[2 * Pair + 2] = hn::NegMulAdd(odd, point, even);
    Forward<Tile, Pair + 1>(x, y);
  } else {
    y[0] = Combine<Tile, -1>(x);
    y[Tile - 1] = Combine<Tile, -1>(x + 1);
  }
}

// The output transform along one axis: y = A^T x.
template <int Tile, int Outputs>
HWY_INLINE void Backward(const Vector (&x)[Tile], Vector (&y)[Outputs]) {
  y[0] = x[0];
  y[Outputs - 1] = x[Tile - 1];
  SKIFF_UNROLL for (int j = 0; j < Tile / 2 - 1; ++j) {
    const Vector sides[2] = {x[2 * j + 1] + x[2 * j + 2], x[2 * j + 1] - x[2 * j + 2]};
    float power = 1;
    SKIFF_UNROLL for (int i = 0; i < Outputs; ++i, power *= kWinogradPoints<Tile>[j]) {
      const bool is_first = j == 0 && i > 0 && i < Outputs - 1;
      y[i] = is_first ? sides[i % 2] * Splat(power) : hn::MulAdd(sides[i % 2], Splat(power), y[i]);
    }
  }
}

template <int Tile>
void TransformInput(const WinogradInputArgs& args) {
  const bool has_all_rows = args.rows[0] != nullptr && args.rows[Tile - 1] != nullptr;
  for (int64_t tile = 0; tile < args.count; ++tile) {
    const float* cells[Tile][Tile];
    const int64_t left = args.first_x + tile * args.stride;
    if (has_all_rows && left >= 0 && left + Tile <= args.width) {
      SKIFF_UNROLL for (int y = 0; y < Tile; ++y) {
        SKIFF_UNROLL for (int x = 0; x < Tile; ++x) cells[y][x] =
            args.rows[y] + (left + x) * args.pitch;
      }
    } else {
      for (int y = 0; y < Tile; ++y) {
        for (int x = 0; x < Tile; ++x) {
          const bool is_inside = args.rows[y] != nullptr && left + x >= 0 && left + x < args.width;
          cells[y][x] = is_inside ? args.rows[y] + (left + x) * args.pitch : args.zeros;
        }
      }
    }
    const int64_t position_pitch = args.position_pitch;
    ForEachVector(args.channels, [&](const auto& part, int64_t channel) SKIFF_INLINE {
      Vector halfway[Tile][Tile];
      Vector line[Tile];
      Vector result[Tile];
      SKIFF_UNROLL for (int x = 0; x < Tile; ++x) {
        SKIFF_UNROLL for (int y = 0; y < Tile; ++y) line[y] = part.Load(cells[y][x] + channel);
        Forward(line, result);
        SKIFF_UNROLL for (int y = 0; y < Tile; ++y) halfway[y][x] = result[y];
      }
      float* out = args.out + tile * args.tile_pitch + channel;
      SKIFF_UNROLL for (int y = 0; y < Tile; ++y) {
        Forward(halfway[y], result);
        SKIFF_UNROLL for (int x = 0; x < Tile; ++x, out += position_pitch) {
          Opaque(out);
          part.Store(result[x], out);
        }
      }
    });
  }
}

template <int Tile, int Outputs>
void TransformOutput(const WinogradOutputArgs& args) {
  const int64_t position_pitch = args.position_pitch;
  for (int64_t first = 0; first < args.width; first += Outputs) {
    ForEachVector(args.channels, [&](const auto& part, int64_t channel) SKIFF_INLINE {
      const float* in = args.in + first / Outputs * args.tile_pitch + channel;
      Vector halfway[Outputs][Tile];
      Vector line[Tile];
      Vector result[Outputs];
      SKIFF_UNROLL for (int x = 0; x < Tile; ++x, in += position_pitch) {
        const float* at = in;
        SKIFF_UNROLL for (int y = 0; y < Tile; ++y, at += Tile * position_pitch) {
          Opaque(at);
          line[y] = Load(at);
        }
        Backward(line, result);
        SKIFF_UNROLL for (int y = 0; y < Outputs; ++y) halfway[y][x] = result[y];
      }
      const Vector bias = Load(args.bias + channel);
      SKIFF_UNROLL for (int y = 0; y < Outputs; ++y) {
        if (y == args.height) break;
        Backward(halfway[y], result);
        SKIFF_UNROLL for (Vector& sum : result) sum += bias;
        StoreCells(args.rows[y], first, args.width - first, channel, part, result);
      }
    });
  }
}

// Adds up neighbouring lanes. The sums of `low` fill the lower half of the result.
HWY_INLINE Vector AddPairs([[maybe_unused]] Vector low, Vector high) {
#if HWY_TARGET == HWY_SCALAR
  return high;
#else
  return hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low);
#endif
}

// Returns the squared lengths of `Cells` cells, each spread over kLanes / Cells lanes. The last
// cell stands in for any beyond it.
template <int Cells>
HWY_INLINE Vector Energies(const MoveArgs& args, const float* factors, int64_t first) {
  if constexpr (Cells > 4) {
    return AddPairs(Energies<Cells / 2>(args, factors, first),
                    Energies<Cells / 2>(args, factors, first + Cells / 2));
  } else {
    const float* cells[Cells];
    Vector sums[Cells];
    SKIFF_UNROLL for (int i = 0; i < Cells; ++i) {
      cells[i] = args.in + Least(first + i, args.rows - 1) * args.in_pitch;
      sums[i] = Zeros();
    }
    ForEachVector(args.columns, [&](const auto& part, int64_t at) SKIFF_INLINE {
      SKIFF_UNROLL for (int i = 0; i < Cells; ++i) {
        const Vector x = part.Load(cells[i] + at) * Load(factors + at);
        sums[i] = hn::MulAdd(x, x, sums[i]);
      }
    });
    if constexpr (Cells == 1)
      return sums[0];
    else
      return AddPairs(AddPairs(sums[0], sums[1]), AddPairs(sums[2], sums[3]));
  }
}

void WidenEnergyRanges(const MoveArgs& shared, const float* factors) {
  const MoveArgs args = shared;
  for (int64_t first = 0; first < args.rows; first += kLanes) {
    Vector energies = Energies<kLanes>(args, factors, first);
    energies = hn::IfThenElse(hn::IsNaN(energies), Splat(__builtin_inff()), energies);
    float* least = args.out + first;
    Store(hn::Min(Load(least), energies), least);
    Store(hn::Max(Load(least + args.out_pitch), energies), least + args.out_pitch);
  }
}

void Input(int tile, const WinogradInputArgs& args) {
  if (tile == 4) return TransformInput<4>(args);
  if (tile == 6) return TransformInput<6>(args);
  TransformInput<8>(args);
}

void Output(int tile, int outputs, const WinogradOutputArgs& args) {
  if (tile == 4) return TransformOutput<4, 2>(args);
  if (tile == 6) return outputs == 4 ? TransformOutput<6, 4>(args) : TransformOutput<6, 5>(args);
  TransformOutput<8, 4>(args);
}

}  // namespace

void AddWinograd(Table& table) {
  table.winograd_input = Input;
  table.winograd_output = Output;
  table.widen_energy_ranges = WidenEnergyRanges;
}

}  // namespace skiff::cpu::kernels::SKIFF_ISA

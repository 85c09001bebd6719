// Paddle's two 16-bit floats, which compute through float. Valid as C++11, and in CUDA kernels.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define PD_HOST_DEVICE __host__ __device__
#else
#define PD_HOST_DEVICE
#endif

namespace phi {
namespace dtype {

// A sign, an exponent, and a fraction of `kFraction` bits. It rounds to nearest, and ties to even.
template <int kFraction>
struct ShortFloat {
  uint16_t x;

  ShortFloat() = default;
  PD_HOST_DEVICE explicit ShortFloat(float value) : x(Narrow(value)) {}
  PD_HOST_DEVICE ShortFloat& operator=(float value) { return *this = ShortFloat(value); }
  // NOLINTNEXTLINE(google-explicit-constructor)
  PD_HOST_DEVICE operator float() const {
    const uint32_t size = x & 0x7FFFU;
    const float magnitude = size >= kInfinity ? FloatOf((size << kDropped) | 0x7F800000U)
                            : size >> kFraction == 0 && kBiasGap > 0
                                ? static_cast<float>(size) * SmallestStep()
                                : FloatOf((size << kDropped) + (kBiasGap << 23));
    return size == x ? magnitude : -magnitude;
  }

  PD_HOST_DEVICE ShortFloat operator-() const { return ShortFloat(-Wide()); }
  PD_HOST_DEVICE ShortFloat& operator+=(float other) { return *this = Wide() + other; }
  PD_HOST_DEVICE ShortFloat& operator-=(float other) { return *this = Wide() - other; }
  PD_HOST_DEVICE ShortFloat& operator*=(float other) { return *this = Wide() * other; }
  PD_HOST_DEVICE ShortFloat& operator/=(float other) { return *this = Wide() / other; }
  friend PD_HOST_DEVICE ShortFloat operator+(ShortFloat a, ShortFloat b) { return a += b; }
  friend PD_HOST_DEVICE ShortFloat operator-(ShortFloat a, ShortFloat b) { return a -= b; }
  friend PD_HOST_DEVICE ShortFloat operator*(ShortFloat a, ShortFloat b) { return a *= b; }
  friend PD_HOST_DEVICE ShortFloat operator/(ShortFloat a, ShortFloat b) { return a /= b; }

 private:
  static constexpr uint32_t kDropped = 23 - kFraction;
  static constexpr uint32_t kInfinity = (0x7FFFU >> kFraction) << kFraction;
  // This is how much larger the bias of float's exponent is.
  static constexpr uint32_t kBiasGap = 128 - (1U << (14 - kFraction));

  PD_HOST_DEVICE float Wide() const { return *this; }
  PD_HOST_DEVICE static float FloatOf(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  PD_HOST_DEVICE static float SmallestStep() { return FloatOf((kBiasGap + 1 - kFraction) << 23); }

  PD_HOST_DEVICE static uint32_t RoundedShift(uint32_t bits, uint32_t shift) {
    return shift > 31 ? 0 : (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
  }

  PD_HOST_DEVICE static uint16_t Narrow(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t size = bits & 0x7FFFFFFFU;
    const uint32_t exponent = size >> 23;
    uint32_t result = 0x7FFFU;  // This is NaN.
    if (exponent <= kBiasGap && kBiasGap > 0) {
      result = RoundedShift((size & 0x7FFFFFU) | 0x800000U, kDropped + kBiasGap + 1 - exponent);
    } else if (size <= 0x7F800000U) {
      result = RoundedShift(size - (kBiasGap << 23), kDropped);
      if (result > kInfinity) result = kInfinity;
    }
    return static_cast<uint16_t>(result | ((bits >> 16) & 0x8000U));
  }
};

using float16 = ShortFloat<10>;
using bfloat16 = ShortFloat<7>;

}  // namespace dtype
}  // namespace phi

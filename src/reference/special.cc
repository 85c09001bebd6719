// The reference kernel for the special functions, which are computed in double.
#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "base/dtype.h"
#include "base/limits.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

// Going through the lower tail of the normal distribution keeps the digits of x near 1, and a
// Newton step restores those of x near 0.
double ErfInverse(double x) {
  const double y =
      std::copysign(Eigen::numext::ndtri((1 - std::abs(x)) / 2), x) / std::numbers::sqrt2;
  if (std::abs(x) > 0.5) return y;
  return y - (std::erf(y) - x) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
}

double Polygamma(double order, double x) {
  // The series for a negative x has a term for each integer between it and 0.
  constexpr double kLowest = -1e6;
  Check(order == 0 || !(x < kLowest), "polygamma takes nothing below {}", kLowest);
  if (order == 0 && x == 0) return -1 / x;
  return Eigen::numext::polygamma(order, x);
}

// A function of one operand ignores y.
template <typename T>
double Formula(ir::Special::Kind kind, T x, T y) {
  using enum ir::Special::Kind;
  switch (kind) {
    case kBesselI0Scaled:
      return Eigen::numext::bessel_i0e<double>(x);
    case kBesselI1Scaled:
      return Eigen::numext::bessel_i1e<double>(x);
    case kErfInverse:
      return ErfInverse(x);
    case kPolygamma:
      return Polygamma(x, y);
    case kUpperGammaRatio:
      return Eigen::numext::igammac<double>(x, y);
    case kNextAfter:
      break;
  }
  return std::nextafter(x, y);
}

}  // namespace

void Run(const ir::Special& op, const Call& call) {
  VisitFloat(call.in[0].dtype(), [&]<typename T>(T) {
    const T* x = call.in.front().data<T>();
    const T* y = call.in.back().data<T>();
    T* out = call.out[0].data<T>();
    for (int64_t i = 0; i < call.out[0].size(); ++i) {
      CheckDeadline();
      out[i] = static_cast<T>(Formula(op.kind, x[i], y[i]));
    }
  });
}

}  // namespace skiff::reference

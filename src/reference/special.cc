#include "reference/special.h"

#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "base/check.h"
#include "base/limits.h"

namespace skiff::reference {

double BesselI0e(double x) { return Eigen::numext::bessel_i0e(x); }
double BesselI1e(double x) { return Eigen::numext::bessel_i1e(x); }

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
  CheckDeadline();
  if (order == 0 && x == 0) return -1 / x;
  return Eigen::numext::polygamma(order, x);
}

double GammaQ(double a, double x) {
  CheckDeadline();
  return Eigen::numext::igammac(a, x);
}

}  // namespace skiff::reference

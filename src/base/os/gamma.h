// The logarithm of the gamma function, safe on several threads.
#pragma once

#include <cmath>

namespace skiff::os {

inline double LogGamma(double x) {
#ifdef _WIN32
  return std::lgamma(x);
#else
  int sign = 0;  // POSIX's lgamma would keep the sign in a global variable.
  return lgamma_r(x, &sign);
#endif
}

}  // namespace skiff::os

// The special functions that the standard library lacks. They are apart from the other formulas
// because Eigen's headers are slow to compile.
#pragma once

namespace skiff::reference {

// These two are scaled by exp(-|x|).
double BesselI0e(double x);
double BesselI1e(double x);
double ErfInverse(double x);
// Returns the regularised upper incomplete gamma function.
double GammaQ(double a, double x);
// The order 0 is the digamma function.
double Polygamma(double order, double x);

}  // namespace skiff::reference

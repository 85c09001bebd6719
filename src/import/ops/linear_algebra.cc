// Imports matrix decompositions, and the solvers, determinants and ranks that follow from them.
#include <cmath>

#include "import/ops/indices.h"
#include "import/subgraph.h"

namespace skiff::import {
namespace {

using enum ir::LinearAlgebra::Kind;

std::vector<Expr> Decompose(ir::LinearAlgebra::Kind kind, const Expr& x, bool full = false) {
  return x.ApplyAll(ir::LinearAlgebra{kind, full});
}

Expr TransposedIf(bool condition, const Expr& x) { return condition ? x.SwapLastAxes() : x; }
Shape BatchOf(const Expr& x) { return x.Extents(0, x.Axis(-2)); }
Expr IsDiagonal(const Expr& x) { return Equal(x.Positions(-1), x.Positions(-2)); }
Expr WithUnitDiagonal(const Expr& x) { return Select(IsDiagonal(x), x.Like(1), x); }

// Broadcasts the batch axes of x with those of another matrix.
Expr BroadcastBatch(const Expr& x, const Expr& other) {
  const Expr zero = x.Like(0);
  const Shape batch = (zero.Expand(BatchOf(x)) + zero.Expand(BatchOf(other))).shape();
  return x.Expand(Join({batch, {x.extent(-2), x.extent(-1)}}));
}

Expr SolveUpper(const Expr& a, const Expr& b) {
  return BroadcastBatch(a, b).Apply(ir::LinearAlgebra{kSolveUpper}, {BroadcastBatch(b, a)});
}

// Reversing the order of the equations and of the unknowns makes a lower triangle an upper one.
Expr SolveLower(const Expr& a, const Expr& b) {
  return SolveUpper(a.Reverse(-1).Reverse(-2), b.Reverse(-2)).Reverse(-2);
}

// Returns the original row that the swaps of an LU decomposition bring to each of `rows` places.
Expr RowOrder(const Expr& swaps, const Dim& rows) {
  const Expr first = swaps.Iota(rows).Expand(swaps.ShapeWith(-1, rows));
  const Expr steps = swaps.Cast(DType::kInt64).MoveAxis(-1, 0).Unsqueeze(-1);
  return Recur({first}, {steps, swaps.Iota(swaps.extent(-1))}, false,
               [](Subgraph&, const std::vector<Expr>& states, const std::vector<Expr>& items) {
                 const Expr place = states[0].Positions(-1);
                 const Expr source = Select(Equal(place, items[0]), items[1],
                                            Select(Equal(place, items[1]), items[0], place));
                 return std::vector{TakeAlong(states[0], source, -1)};
               })[0];
}

Expr PermutationMatrix(const Expr& swaps, const Dim& rows, DType dtype) {
  return Equal(RowOrder(swaps, rows).Unsqueeze(-2), swaps.Iota(rows).Unsqueeze(1)).Cast(dtype);
}

Expr TakeRows(const Expr& x, const Expr& order) {
  const Expr rows = BroadcastBatch(x, order.Unsqueeze(-1));
  return TakeAlong(rows, order.Unsqueeze(-1).Expand(rows.shape()), -2);
}

Expr SolveWithLu(const Expr& lu, const Expr& swaps, const Expr& b, bool transposed) {
  const Expr order = RowOrder(swaps, lu.extent(-2));
  if (!transposed) return SolveUpper(lu, SolveLower(WithUnitDiagonal(lu), TakeRows(b, order)));
  const Expr turned = lu.SwapLastAxes();
  return TakeRows(SolveUpper(WithUnitDiagonal(turned), SolveLower(turned, b)),
                  Sort(order, -1).indices);
}

Expr Solve(Op& op) {
  const Expr a = op.Input();
  const Expr b = op.Input("Y");
  bool is_vector = b.rank() == 1 || b.rank() == a.rank() - 1;
  for (int axis = 0; is_vector && b.rank() > 1 && axis < b.rank(); ++axis)
    is_vector = op.DeclaredExtent("X", axis) == op.DeclaredExtent("Y", axis);
  const std::vector<Expr> lu = Decompose(kLu, a.Cast(DType::kFloat64));
  RequireAll(op, Not(Equal(Diagonal(lu[0], -2, -1), 0)), "the number of zero pivots");
  const Expr columns = (is_vector ? b.Unsqueeze(-1) : b).Cast(DType::kFloat64);
  const Expr x = SolveWithLu(lu[0], lu[1], columns, false).Cast(a.dtype());
  return is_vector ? x.Squeeze(-1) : x;
}

Expr SolveTriangular(Op& op) {
  const bool transposed = op.Flag("transpose");
  Expr a = TransposedIf(transposed, op.Input());
  if (op.Flag("unitriangular")) a = WithUnitDiagonal(a);
  return op.Flag("upper", true) != transposed ? SolveUpper(a, op.Input("Y"))
                                              : SolveLower(a, op.Input("Y"));
}

Expr Cholesky(Op& op) {
  const bool upper = op.Flag("upper");
  return TransposedIf(upper, Decompose(kCholesky, TransposedIf(upper, op.Input()))[0]);
}

Expr SolveWithCholesky(Op& op) {
  const Expr lower = TransposedIf(op.Flag("upper"), op.Input("Y"));
  return SolveUpper(lower.SwapLastAxes(), SolveLower(lower, op.Input()));
}

// Returns float64 numbers along the last axis whose product is the determinant.
Expr FactorsOfDeterminant(const Expr& x) {
  x.builder().RequireEqual(x.extent(-1), x.extent(-2), "the width of a square matrix");
  const std::vector<Expr> lu = Decompose(kLu, x.Cast(DType::kFloat64));
  const Expr pivots = Diagonal(lu[0], -2, -1);
  return Select(Equal(lu[1], lu[1].Positions(-1, DType::kInt32)), pivots, -pivots);
}

Expr Determinant(Op& op) {
  const Expr x = op.Input("Input");
  return FactorsOfDeterminant(x).Reduce(Reduction::kProduct, {-1}, false).Cast(x.dtype());
}

Expr SignAndLogarithm(Op& op) {
  const Expr x = op.Input("Input");
  const Expr factors = FactorsOfDeterminant(x);
  const Expr signs = (factors > 0).Cast(x.dtype()) - (factors < 0).Cast(x.dtype());
  const Expr sign = signs.Reduce(Reduction::kProduct, {-1}, false);
  const Expr logarithm = Log(Abs(factors)).Sum(-1, false).Cast(x.dtype());
  if (op.type() != "slogdet_v2") return Stack({sign, logarithm}, 0);
  op.Set("Logarithm", logarithm);
  return sign;
}

// Paddle counts the swapped rows, and the place of the first zero pivot, from 1.
Expr Lu(Op& op) {
  Check(op.Flag("pivots|pivot", true), "a decomposition without pivoting is not supported");
  const std::vector<Expr> lu = Decompose(kLu, op.Input());
  const Ranked zero = TopK(Equal(Diagonal(lu[0], -2, -1), 0).Cast(DType::kInt64), -1, 1);
  const Expr failure = ((zero.indices + 1) * zero.values).Cast(DType::kInt32);
  op.Set("Pivots", lu[1] + 1);
  // Whether the last axis stays depends on the release, and the program says which.
  for (int variable : op.OutputVariables("Infos")) {
    const auto& declared = op.scope().program().variables[variable].shape;
    const bool keeps_axis = declared && std::ssize(*declared) == failure.rank();
    op.Set("Infos", keeps_axis ? failure : failure.Squeeze(-1));
  }
  return lu[0];
}

Expr UnpackLu(Op& op) {
  const Expr lu = op.Input();
  const Dim k = ir::Min(lu.extent(-2), lu.extent(-1));
  const Expr is_upper = lu.Positions(-1) >= lu.Positions(-2);
  if (op.Flag("unpack_ludata", true)) {
    op.Set("L", Select(is_upper, IsDiagonal(lu).Cast(lu.dtype()), lu).Slice(-1, 0, k));
    op.Set("U", Select(is_upper, lu, 0).Slice(-2, 0, k));
  }
  if (!op.Flag("unpack_pivots", true)) return {};
  return PermutationMatrix(op.Input("Pivots") - 1, lu.extent(-2), lu.dtype());
}

Expr Qr(Op& op) {
  const std::vector<Expr> qr =
      Decompose(kQr, op.Input(), op.Choice("mode", {"reduced", "complete", "r"}) == 1);
  op.Set("R", qr[1]);
  return qr[0];
}

Expr Svd(Op& op) {
  const std::vector<Expr> svd = Decompose(kSvd, op.Input(), op.Flag("full_matrices"));
  op.Set("S", svd[1]);
  op.Set("VH", svd[2]);
  return svd[0];
}

Expr Eigh(Op& op) {
  const bool upper = op.Choice("UPLO|uplo", {"L", "U"}) == 1;
  const std::vector<Expr> results = Decompose(kEigh, TransposedIf(upper, op.Input()));
  op.Set("Eigenvectors", results[1]);
  return results[0];
}

Expr MatrixPower(Op& op) {
  const int64_t exponent = op.Int("n");
  Expr square = exponent < 0 ? op.Input().Apply(ir::Inverse{}) : op.Input();
  Expr result;
  for (int64_t left = exponent; left != 0; left /= 2) {
    if (left % 2 != 0) result = result.defined() ? MatMul(result, square) : square;
    square = MatMul(square, square);
  }
  return result.defined() ? result : IsDiagonal(square).Cast(square.dtype()).Expand(square.shape());
}

// Returns the share of the largest singular value below which the others are rounding errors.
Expr DefaultTolerance(const Expr& x) {
  const double epsilon = x.dtype() == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                                      : std::numeric_limits<double>::epsilon();
  return x.Like(ir::Max(x.extent(-2), x.extent(-1))) * epsilon;
}

Expr MatrixRank(Op& op) {
  const Expr x = op.Input();
  const Expr values = op.Flag("hermitian") ? Abs(Decompose(kEigh, x)[0]) : Decompose(kSvd, x)[1];
  const Expr largest = values.Reduce(Reduction::kMax, {-1});
  const auto tolerance = [&](Op::Name name) {
    const Expr given = op.Optional(name);
    return given.defined() ? given.Cast(x.dtype()).Unsqueeze(-1) : x.Like(op.Float(name, 0));
  };
  Expr least = tolerance("TolTensor|tol");
  if (op.Has("RelativeTolerance")) {
    least = Max(least, largest * tolerance("RelativeTolerance"));
  } else if (op.type() == "matrix_rank_atol_rtol") {
    least = Select(least > 0, least, largest * DefaultTolerance(x));
  } else if (op.Flag("use_default_tol", true) && !op.Has("TolTensor")) {
    least = largest * DefaultTolerance(x);
  }
  return (values > least).Cast(op.IsSince(3, 2) ? DType::kInt64 : DType::kInt32).Sum(-1, false);
}

// Every driver gives the solution of least norm, so all are computed by the SVD.
Expr LeastSquares(Op& op) {
  const bool assumes_full_rank = op.Choice("driver", {"gels", "gelsy", "gelsd", "gelss"}) == 0;
  const Expr a = op.Input();
  const Expr b = op.Input("Y");
  const std::vector<Expr> svd = Decompose(kSvd, a);
  const Expr least = svd[1].Slice(-1, 0, 1) * op.Scalar("rcond", a.dtype(), 0);
  const Expr is_kept = svd[1] > (assumes_full_rank ? Operand(0) : Operand(least));
  const Expr x = MatMul(svd[2].SwapLastAxes(), MatMul(svd[0].SwapLastAxes(), b) *
                                                   Select(is_kept, 1 / svd[1], 0).Unsqueeze(-1));
  const Expr errors = MatMul(a, x) - b;
  if (op.Wants("Residuals")) {
    op.builder().RequireAtLeast(a.extent(-2), a.extent(-1) + 1,
                                "for residuals, the number of rows");
    op.Set("Residuals", (errors * errors).Sum(-2, false));
  }
  op.Set("Rank", is_kept.Cast(DType::kInt32).Sum(-1, false));
  op.Set("SingularValues", svd[1]);
  return x;
}

constexpr Rule kRules[] = {
    {"solve", "solve", "X Y", Solve},
    {"triangular_solve", "triangular_solve", "X Y", SolveTriangular},
    {"cholesky", "cholesky", "X", Cholesky},
    {"cholesky_solve", "cholesky_solve", "X Y", SolveWithCholesky},
    {"determinant", "det", "Input", Determinant},
    {"slogdeterminant", "slogdet slogdet_v2", "Input > Out Logarithm", SignAndLogarithm},
    {"lu", "lu", "X > Out Pivots Infos", Lu},
    {"lu_unpack", "lu_unpack", "X Pivots > Pmat L U", UnpackLu},
    {"", "lu_solve", "B Lu Pivots",
     [](Op& op) {
       return SolveWithLu(op.Input("Lu"), op.Input("Pivots") - 1, op.Input("B"),
                          op.Choice("trans", {"N", "T", "C"}) != 0);
     }},
    {"qr", "qr", "X > Q R", Qr},
    {"svd", "svd", "X > U S VH", Svd},
    {"", "svdvals", "X", [](Op& op) { return Decompose(kSvd, op.Input())[1]; }},
    {"eigh eigvalsh", "eigh eigvalsh", "X > Eigenvalues Eigenvectors", Eigh},
    {"matrix_power", "matrix_power", "X", MatrixPower},
    {"matrix_rank", "matrix_rank matrix_rank_tol matrix_rank_atol_rtol",
     "X TolTensor RelativeTolerance", MatrixRank},
    {"lstsq", "lstsq", "X Y rcond > Solution Residuals Rank SingularValues", LeastSquares},
};

}  // namespace

Family LinearAlgebra() { return {"Linear algebra", kRules}; }

}  // namespace skiff::import

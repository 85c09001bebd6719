// The reference kernel for matrix decompositions, which are computed in double.
#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <vector>

#include "base/dtype.h"
#include "base/limits.h"
#include "reference/kernels.h"

namespace skiff::reference {
namespace {

using Matrix = Eigen::MatrixXd;
using Matrices = std::vector<Matrix>;

// Eigen's own LU with partial pivoting takes square matrices only, and does not tell its swaps.
Matrices Lu(Matrix a) {
  Matrix swaps(std::min(a.rows(), a.cols()), 1);
  for (Eigen::Index i = 0; i < swaps.rows(); ++i) {
    CheckDeadline();
    Eigen::Index pivot = i;
    for (Eigen::Index row = i; row < a.rows(); ++row) {
      if (std::abs(a(row, i)) > std::abs(a(pivot, i))) pivot = row;
    }
    swaps(i) = static_cast<double>(pivot);
    a.row(i).swap(a.row(pivot));
    if (a(i, i) == 0) continue;
    const Eigen::Index below = a.rows() - i - 1;
    a.col(i).tail(below) /= a(i, i);
    for (Eigen::Index column = i + 1; column < a.cols(); ++column)
      a.col(column).tail(below) -= a(i, column) * a.col(i).tail(below);
  }
  return {a, swaps};
}

Matrices Cholesky(const Matrix& a) {
  const Eigen::LLT<Matrix> llt(a);
  Check(llt.info() == Eigen::Success, "the matrix is not positive definite");
  return {llt.matrixL()};
}

Matrices Qr(const Matrix& a, bool full) {
  const Eigen::HouseholderQR<Matrix> qr(a);
  const Eigen::Index columns = full ? a.rows() : std::min(a.rows(), a.cols());
  Matrix q = Matrix::Identity(a.rows(), columns);
  qr.householderQ().applyThisOnTheLeft(q);
  const Matrix r = qr.matrixQR().triangularView<Eigen::Upper>();
  return {q, r.topRows(columns)};
}

// Jacobi's method takes a square matrix, so a QR decomposition comes first.
Matrices Svd(const Matrix& a, bool full) {
  if (a.rows() < a.cols()) {
    const Matrices turned = Svd(a.transpose(), full);
    return {turned[2].transpose(), turned[1], turned[0].transpose()};
  }
  Matrices qr = Qr(a, full);
  const Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner> svd(
      qr[1].topRows(a.cols()), Eigen::ComputeFullU | Eigen::ComputeFullV);
  Check(svd.info() == Eigen::Success, "the matrix is not finite");
  qr[0].leftCols(a.cols()) = qr[0].leftCols(a.cols()).lazyProduct(svd.matrixU()).eval();
  return {qr[0], svd.singularValues(), svd.matrixV().transpose()};
}

Matrices Eigh(const Matrix& a) {
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(a);
  Check(solver.info() == Eigen::Success, "the eigenvalues do not converge");
  return {solver.eigenvalues(), solver.eigenvectors()};
}

Matrices Compute(const ir::LinearAlgebra& op, Matrices in) {
  using enum ir::LinearAlgebra::Kind;
  switch (op.kind) {
    case kSolveUpper:
      for (auto column : in[1].colwise()) in[0].triangularView<Eigen::Upper>().solveInPlace(column);
      return {in[1]};
    case kCholesky:
      return Cholesky(in[0]);
    case kLu:
      return Lu(in[0]);
    case kQr:
      return Qr(in[0], op.full);
    case kSvd:
      return Svd(in[0], op.full);
    case kEigh:
      break;
  }
  return Eigh(in[0]);
}

Matrix Read(const Tensor& tensor, int64_t index) {
  Matrix matrix(tensor.shape().rbegin()[1], tensor.shape().back());
  VisitFloat(tensor.dtype(), [&]<typename T>(T) {
    std::copy_n(tensor.data<T>() + index * matrix.size(), matrix.size(),
                matrix.reshaped<Eigen::RowMajor>().begin());
  });
  return matrix;
}

void Write(const Matrix& matrix, Tensor& tensor, int64_t index) {
  VisitType(tensor.dtype(), [&]<typename T>(T) {
    T* out = tensor.data<T>() + index * matrix.size();
    for (double value : matrix.reshaped<Eigen::RowMajor>()) *out++ = static_cast<T>(value);
  });
}

}  // namespace

void Run(const ir::LinearAlgebra& op, const Call& call) {
  Check(call.in[0].size() > 0, "the matrix is empty");
  const Ints& shape = call.in[0].shape();
  const int64_t count = Volume(std::span(shape).first(shape.size() - 2));
  constexpr int64_t kCopiesHeld = 6;
  CheckRoomFor(std::max(call.in[0].size(), call.out[0].size()) / count * kCopiesHeld *
               int64_t{sizeof(double)});
  for (int64_t index = 0; index < count; ++index) {
    CheckDeadline();
    Matrices in;
    for (const Tensor& operand : call.in) in.push_back(Read(operand, index));
    const Matrices results = Compute(op, std::move(in));
    for (size_t i = 0; i < results.size(); ++i) Write(results[i], call.out[i], index);
  }
}

}  // namespace skiff::reference

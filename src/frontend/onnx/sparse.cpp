#include "frontend/onnx/sparse.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ops/operand.hpp"

namespace plait::onnx {
namespace {

/// A few bytes of a file could otherwise ask for all of memory.
constexpr int64_t kMaxDenseElements = int64_t{1} << 31;

void require_small(const std::vector<int64_t>& dims) {
  int64_t bound = 1;
  for (const int64_t size : dims) {
    if (size < 0 || size > kMaxDenseElements / bound || dims.size() > ops::kMaxRank) {
      fail<ModelError>("its shape {} has a negative size, or over 2^31 elements or {} axes",
                       shape_text(dims), ops::kMaxRank);
    }
    bound *= std::max<int64_t>(size, 1);
  }
}

}  // namespace

Array read_sparse(TensorReader& reader, const SparseTensorProto& sparse) {
  require_small(sparse.dims);
  const Array values = reader.read(sparse.values);
  const Array indices = reader.read(sparse.indices);
  Array dense(values.dtype(), sparse.dims);
  // An index is a row-major position, or a subscript for each axis.
  const bool is_flat = indices.shape().size() == 1;
  const std::vector<int64_t> extents = is_flat ? std::vector{dense.count()} : sparse.dims;
  const int64_t count = values.count();
  if (indices.dtype() != DType::I64 ||
      indices.shape() !=
          (is_flat ? std::vector{count} : std::vector<int64_t>{count, std::ssize(extents)})) {
    fail<ModelError>("its indices must be i64[{0}] or i64[{0}, {1}], but are {2}{3}", count,
                     sparse.dims.size(), name_of(indices.dtype()), shape_text(indices.shape()));
  }
  const int width = size_of(values.dtype());
  int64_t next = 0;
  for (int64_t n = 0; n < count; ++n) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = indices.integer_at(next++);
      if (index < 0 || index >= extent) {
        fail<ModelError>("its index {} is out of range for {} elements", index, extent);
      }
      position = position * extent + index;
    }
    std::copy_n(values.data() + n * width, width, dense.data() + position * width);
  }
  return dense;
}

}  // namespace plait::onnx

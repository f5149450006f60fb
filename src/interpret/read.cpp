#include "interpret/read.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"

namespace plait::interpret {

Reader::Reader(ir::Tensor tensor, Array array, Term result, Term guard, Term fill,
               std::vector<Term> subscripts)
    : tensor_(tensor),
      array_(std::move(array)),
      result_(result),
      guard_(guard),
      fill_(fill),
      subscripts_(std::move(subscripts)),
      load_(load_function(result.dtype)),
      element_bytes_(size_of(result.dtype)),
      is_linear_(!guard.has_lanes() && std::ranges::none_of(subscripts_, &Term::has_lanes)) {}

void Reader::operator()() const {
  if (is_linear_) {
    read(0, result_.count());
    return;
  }
  for (int64_t lane = 0; lane < result_.count(); ++lane) read(lane, 1);
}

int64_t Reader::position(int64_t lane) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < subscripts_.size(); ++axis) {
    const Term& subscript = subscripts_[axis];
    const int64_t index = subscript.has_lanes()
                              ? subscript.at<int64_t>(lane)
                              : subscript.at<int64_t>() + lane * subscript.slope.value_or(0);
    const int64_t size = array_.shape()[axis];
    if (index < 0 || index >= size) {
      fail<InternalError>("internal error: {}, of shape {}, is read at {} on axis {}",
                          ir::name_of(tensor_), shape_text(array_.shape()), index, axis);
    }
    position = position * size + index;
  }
  return position;
}

void Reader::read(int64_t first, int64_t count) const {
  std::byte* const out = &result_.at<std::byte>(first * element_bytes_);
  if (guard_.at<uint8_t>(guard_.has_lanes() ? first : 0) == 0) {
    const int64_t stride = fill_.has_lanes() ? 1 : 0;
    load_(out, &fill_.at<std::byte>(first * stride * element_bytes_), stride, count);
    return;
  }
  // If both ends are in range, so is all between them.
  const int64_t start = position(first);
  const int64_t stride = count == 1 ? 0 : (position(first + count - 1) - start) / (count - 1);
  load_(out, array_.data() + start * element_bytes_, stride, count);
}

}  // namespace plait::interpret

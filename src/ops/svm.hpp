// Support vector machines, with libsvm's conventions. Everything is f32, and `x` is [rows,
// features].
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

struct SvmKernel {
  enum class Kind : uint8_t { Linear, Polynomial, Radial, Sigmoid };
  Kind kind = Kind::Linear;
  double gamma = 0;
  double offset = 0;
  double degree = 0;
};

/// Of each row with each of [vectors, features].
Tensor similarities(Tensor x, Tensor vectors, const SvmKernel& kernel);

// Each pair of classes has a contest: (0, 1), (0, 2), ..., (1, 2), ...

/// As [rows, pairs]. The first class wins where it is above 0. Each class has a run of `counts`
/// vectors, and those have a row of [classes - 1, vectors] for each of the other classes.
Tensor contests(Tensor similar, Tensor coefficients, const Ints& counts);
/// From those, how many each class wins, as i32[rows, classes].
Tensor wins(Tensor margins, int64_t classes);
/// From the first class's chance in each contest, the probability of each class. This is the
/// second method of Wu, Lin and Weng (2004), and a row stops iterating where libsvm's does.
Tensor couple(Tensor chances, int64_t classes);

}  // namespace plait::ops

#pragma once

#include <future>
#include <map>

#include "driver/program/weight_table.hpp"
#include "driver/store/digest.hpp"
#include "optimize/optimize.hpp"

namespace plait::driver {

/// Makes those of a graph's weights that the process does not hold yet.
class WeightMaker {
 public:
  /// What needs no compiler starts now, on another thread: the first touch of their memory takes
  /// longer than computing them does. The graphs must outlive it.
  explicit WeightMaker(const optimize::Separated& graphs);

  /// One for each of the constants.
  std::vector<Weight> finish(int threads);

  /// Weights that are to be made, and the constants that they stand for.
  struct Batch {
    std::vector<Weight*> weights;
    std::vector<ir::Tensor> constants;
  };

 private:
  const optimize::Separated& graphs_;
  std::vector<Digest> keys_;
  std::map<Digest, Weight> by_key_;
  Batch computed_;
  Batch copied_;
  Batch in_file_;
  std::future<void> started_;
};

/// Of a tensor whose shape is fixed.
int64_t bytes_in(ir::Tensor weight);

}  // namespace plait::driver

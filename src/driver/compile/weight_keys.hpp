// Naming a constant by the bytes that it is made from and the formula that makes it.
#pragma once

#include <future>

#include "driver/store/digest.hpp"
#include "ir/graph.hpp"

namespace plait::driver {

/// Constants with one key have the same elements, whichever graphs they are in.
class WeightKeys {
 public:
  /// It starts to read their bytes, on another thread.
  explicit WeightKeys(std::vector<ir::Tensor> constants);

  /// One for each of them. It can be called once.
  std::vector<Digest> get();

 private:
  std::vector<ir::Tensor> constants_;
  std::vector<ir::Tensor> reached_;
  std::future<std::vector<Digest>> contents_;  ///< Of those that are stored.
};

}  // namespace plait::driver

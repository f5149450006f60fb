// A classifier's strings and maps. A program computes only numbers, and these say what they mean.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "plait/plait.hpp"

namespace plait {

struct Labels {
  enum class Of : uint8_t {
    /// The model's output is a tensor of strings. The program's holds their positions, as i64.
    Elements = 1,
    /// The model's output is a map from label to score for each row. The program's is a matrix of
    /// f32, with a column for each label.
    Columns = 2,
  };
  using Item = std::variant<int64_t, std::string>;

  Of of = Of::Elements;
  std::vector<Item> items;  ///< All of one kind.
};

/// By the output's name. Most outputs have none.
using NamedLabels = std::map<std::string, Labels>;

PLAIT_API const NamedLabels& labels_of(const Program& program);
/// Those that it would have, if it were compiled with these options.
PLAIT_API NamedLabels labels_of(const Model& model, const Options& options = {});

}  // namespace plait

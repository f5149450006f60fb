// The sizes that the user has fixed by name, as a front end meets its inputs' sizes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace plait::frontend {

class Pins {
 public:
  explicit Pins(std::map<std::string, int64_t> sizes) : sizes_(std::move(sizes)) {}

  /// Notes that an input has a size of this name, and gives its pin if it has one.
  std::optional<int64_t> meet(const std::string& name);
  /// A pin whose name no input has is an InputError.
  void require_all_met() const;

 private:
  std::map<std::string, int64_t> sizes_;
  std::set<std::string> met_;
};

}  // namespace plait::frontend

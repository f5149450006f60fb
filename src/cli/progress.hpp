// Time as it passes: a stopwatch, and the line that shows how far a long compile has come.
#pragma once

#include <chrono>

#include "plait/plait.hpp"

namespace plait::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// One line on standard error, if that is a terminal. It appears once the work has lasted a moment,
/// and is erased with this object.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  /// The options, with their progress reported here.
  Options watching(Options options);

 private:
  void show(const Progress& progress);

  Stopwatch stopwatch_;
  bool shown_ = false;
};

}  // namespace plait::cli

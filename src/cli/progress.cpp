#include "cli/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace plait::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";
constexpr double kDefaultDelay = 0.3;

double delay_seconds() {
  const char* text = std::getenv("PLAIT_PROGRESS_DELAY");
  if (text == nullptr) return kDefaultDelay;
  char* end = nullptr;
  double seconds = std::strtod(text, &end);
  return end != text && *end == '\0' ? seconds : kDefaultDelay;
}

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (shown_) std::fputs(kEraseLine, stderr);
}

Options ProgressLine::watching(Options options) {
  if (can_redraw()) {
    options.progress = [this, delay = delay_seconds()](const Progress& progress) {
      if (stopwatch_.seconds() >= delay) show(progress);
    };
  }
  return options;
}

void ProgressLine::show(const Progress& progress) {
  std::string steps =
      progress.total > 0 ? fmt::format(" {}/{}", progress.done, progress.total) : "";
  fmt::print(stderr, "{}plait: {}{}", kEraseLine, progress.stage, steps);
  shown_ = true;
}

}  // namespace plait::cli

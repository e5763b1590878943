#include "stoker/base/progress_bar.h"

#include <algorithm>
#include <cmath>

#include "stoker/base/log.h"
#include "stoker/base/text.h"

namespace stoker {

ProgressBar::~ProgressBar() {
  if (drawn_) log::set_status("");
}

bool ProgressBar::is_due() const { return since_drawn_.seconds() >= 0.1 && log::is_interactive(); }

void ProgressBar::draw(double fraction, std::string_view label, std::string_view detail) {
  constexpr int kWidth = 16;
  fraction = std::clamp(fraction, 0.0, 1.0);
  std::string bar;
  for (int i = 0; i < kWidth; ++i) bar += i < std::lround(fraction * kWidth) ? "█" : "░";
  log::set_status(
      fmt::format("{} {} {:3.0f}%  {}  {}", label, bar, std::floor(100 * fraction), time_left(fraction), detail));
  drawn_ = true;
  since_drawn_.restart();
}

std::string ProgressBar::time_left(double fraction) const {
  if (fraction <= start_) return "";
  return format_seconds(since_start_.seconds() * std::max(0.0, 1 - fraction) / (fraction - start_)) + " left";
}

}  // namespace stoker

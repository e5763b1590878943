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

void ProgressBar::draw(double share, std::string_view label, std::string_view detail) {
  constexpr int kWidth = 16;
  share = std::clamp(share, 0.0, 1.0);
  std::string bar;
  for (int i = 0; i < kWidth; ++i) bar += i < std::lround(share * kWidth) ? "█" : "░";
  log::set_status(fmt::format("{} {} {:3.0f}%  {}  {}", label, bar, std::floor(100 * share), time_left(share), detail));
  drawn_ = true;
  since_drawn_.restart();
}

std::string ProgressBar::time_left(double share) const {
  if (share <= start_) return "";
  return format_seconds(since_start_.seconds() * std::max(0.0, 1 - share) / (share - start_)) + " left";
}

}  // namespace stoker

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/phrases.h"
#include "tune/display.h"

namespace tw {
namespace {

constexpr double kWidth = 720;
constexpr double kHeight = 420;
constexpr double kLeft = 80;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 60;
constexpr double kBottom = kHeight - 50;
/// Slower trials are drawn along the top, so that they do not flatten the others.
constexpr double kWidestRange = 30;
constexpr int kTicks = 5;

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char byte : text) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '<' && byte != '>' && byte != '&';
    safe += is_plain ? byte : '?';
  }
  return safe;
}

std::string label(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#333") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)", x, y, anchor, colour,
                     escaped(text)) +
         '\n';
}

std::string rule(double y, std::string_view style) {
  return fmt::format(R"(<path d="M{} {:.1f}H{}" {}/>)", kLeft, y, kRight, style) + '\n';
}

}  // namespace

std::string plot(const TuneReport& report) {
  const double usual = report.first_default_seconds;
  double lowest = usual;
  double highest = usual;
  for (const Trial& trial : report.trials) {
    if (trial.seconds > 0) lowest = std::min(lowest, trial.seconds);
    highest = std::max(highest, trial.seconds);
  }
  highest = 1.05 * std::max(usual, std::min(highest, kWidestRange * lowest));
  lowest /= 1.05;
  const auto count = std::max<int64_t>(std::ssize(report.trials), 1);
  const auto x_of = [&](int64_t trial) {
    return std::lerp(kLeft, kRight, static_cast<double>(trial) / static_cast<double>(count));
  };
  const auto y_of = [&](double seconds) {
    return std::lerp(kBottom, kTop, std::log(std::min(seconds, highest) / lowest) / std::log(highest / lowest));
  };

  std::string svg =
      fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" )"
                  R"(font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>)",
                  kWidth, kHeight) +
      '\n';
  svg += label(kLeft, 22, "start", report.kernel);
  svg += label(kLeft, 44, "start", "best so far", "#1f66b3") + label(kLeft + 90, 44, "start", "each trial", "#888") +
         label(kLeft + 175, 44, "start", "default", "#c77700") + label(kLeft + 240, 44, "start", "failed", "#c22");
  for (int tick = 0; tick <= kTicks; ++tick) {
    const double seconds = lowest * std::pow(highest / lowest, static_cast<double>(tick) / kTicks);
    svg += rule(y_of(seconds), R"(stroke="#e4e4e4")") + label(kLeft - 8, y_of(seconds) + 4, "end", duration(seconds));
  }
  for (int64_t trial = 0; trial <= count; trial += std::max<int64_t>(count / kTicks, 1))
    svg += label(x_of(trial), kBottom + 20, "middle", std::to_string(trial));
  svg += label((kLeft + kRight) / 2, kHeight - 10, "middle", "trials");
  svg += rule(y_of(usual), R"(stroke="#c77700" stroke-dasharray="5 4")");

  std::string steps = fmt::format("M{} {:.1f}", kLeft, y_of(usual));
  double best = usual;
  int64_t number = 0;
  for (const Trial& trial : report.trials) {
    const double x = x_of(++number);
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x,
                       trial.seconds > 0 ? y_of(trial.seconds) : kTop - 6, trial.seconds > 0 ? "#aaa" : "#c22") +
           '\n';
    if (trial.seconds == 0 || trial.seconds >= best) continue;
    best = trial.seconds;
    steps += fmt::format("H{:.1f}V{:.1f}", x, y_of(best));
  }
  return svg + fmt::format(R"(<path d="{}H{}" fill="none" stroke="#1f66b3" stroke-width="2"/>)", steps, kRight) +
         "\n</svg>\n";
}

}  // namespace tw

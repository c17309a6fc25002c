// The public functions that need no tensor.

#include <glia/memory.hpp>

#include "core/fail.hpp"
#include "memory/manager.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ostream>

namespace glia::memory {

void configure(const Options& options) { Manager::instance().configure(options); }
Options options() { return Manager::instance().options(); }
Report report() { return Manager::instance().report(); }
void reset_peaks() { Manager::instance().reset_peaks(); }

std::int64_t parse_bytes(std::string_view text) {
  double count = -1;
  const char* const end = text.data() + text.size();
  std::string unit(std::from_chars(text.data(), end, count).ptr, end);
  unit.erase(0, unit.find_first_not_of(' '));
  for (char& letter : unit) letter = static_cast<char>(letter >= 'a' ? letter - 'a' + 'A' : letter);
  const std::size_t prefix = unit.empty() ? std::string::npos : std::string("KMGT").find(unit[0]);
  if (prefix != std::string::npos) {
    unit.erase(0, 1);
    count *= std::pow(unit == "B" ? 1000 : 1024, prefix + 1);
    if (unit == "IB") unit.clear();
  }
  if (!(count == 0 || (count >= 1 && count < 0x1p62)) || !(unit.empty() || unit == "B")) {
    fail<InputError>("'{}' is not a size, such as \"8GiB\" or \"500 MB\"", text);
  }
  return std::llround(count);
}

std::ostream& operator<<(std::ostream& out, const Report& report) {
  constexpr std::string_view row = "{:<6} {:>14} {:>14} {:>14} {:>14} {:>14}\n";
  out << fmt::format(row, "tier", "bytes", "pinned", "cached", "peak", "budget");
  for (const auto& [tier, usage] : {std::pair(Tier::host, report.host),
                                    {Tier::device, report.device},
                                    {Tier::disk, report.disk}}) {
    out << fmt::format(row, name_of(tier), usage.bytes, usage.pinned_bytes, usage.cached_bytes,
                       usage.peak_bytes, usage.budget > 0 ? std::to_string(usage.budget) : "none");
  }
  return out << fmt::format("{:<6} {:>14}\n", "plans", report.plan_bytes);
}

}  // namespace glia::memory

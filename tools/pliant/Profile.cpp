//===- Profile.cpp - Where a call's time goes -----------------------------===//

#include "tools/pliant/Profile.h"

#include "compiler/support/Files.h"
#include "compiler/support/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace pliant::cli {

using Reports = std::vector<pliant_kernel_report>;

static Reports observe(BoundCall &call) {
  Reports reports;
  const pliant_call_options options{.struct_size = sizeof options,
                                    .observe =
                                        [](void *all, const pliant_kernel_report *report) {
                                          static_cast<Reports *>(all)->push_back(*report);
                                        },
                                    .observer_context = &reports};
  call.startOver();
  call.run(&options);
  return reports;
}

void printProfile(BoundCall &call, size_t calls) {
  struct Total {
    double launches = 0, seconds = 0, operations = 0, bytes = 0;
  };
  llvm::MapVector<llvm::StringRef, Total> totals;
  double seconds = 0;
  for (size_t i = 0; i < calls; ++i)
    for (const pliant_kernel_report &report : observe(call)) {
      Total &total = totals[report.origin];
      total = {total.launches + 1, total.seconds + report.seconds,
               total.operations + report.operations, total.bytes + report.bytes};
      seconds += report.seconds;
    }
  auto rows = totals.takeVector();
  llvm::sort(rows,
             [](const auto &a, const auto &b) { return a.second.seconds > b.second.seconds; });

  llvm::outs() << "        ms   share launches  GFLOP/s     GB/s  kernel\n";
  const auto count = static_cast<double>(calls);
  for (const auto &[origin, total] : rows)
    llvm::outs() << llvm::formatv("{0,10:f4} {1,7:p1} {2,8:f0} {3,8:f1} {4,8:f1}  {5}\n",
                                  1e3 * total.seconds / count, total.seconds / seconds,
                                  total.launches / count, 1e-9 * total.operations / total.seconds,
                                  1e-9 * total.bytes / total.seconds, origin);
}

void writeTrace(BoundCall &call, const std::string &path) {
  llvm::json::Array events;
  double microseconds = 0;
  for (const pliant_kernel_report &report : observe(call)) {
    events.push_back(llvm::json::Object{
        {"name", asUtf8(report.origin)},
        {"ph", "X"},
        {"pid", 0},
        {"tid", 0},
        {"ts", microseconds},
        {"dur", 1e6 * report.seconds},
        {"args", llvm::json::Object{{"operations", report.operations}, {"bytes", report.bytes}}}});
    microseconds += 1e6 * report.seconds;
  }
  writeAtomically(
      path, [&](llvm::raw_ostream &out) { out << llvm::json::Value(std::move(events)) << '\n'; });
}

} // namespace pliant::cli

#include "job/loss_plot.hpp"

#include "job/chart.hpp"

#include <numeric>

namespace glia::job {

std::string plot_losses(const std::vector<Curve>& curves, const std::string& loss_name) {
  Chart chart{.x = {.title = "epoch", .is_whole = true},
              .y = {.title = "loss (" + loss_name + ')', .may_be_logarithmic = true},
              .width = 720,
              .height = 400};
  for (const Curve& curve : curves) {
    std::vector<double> epochs(curve.losses.size());
    std::iota(epochs.begin(), epochs.end(), 1);
    chart.series.push_back({curve.label, epochs, curve.losses});
  }
  return to_svg(chart);
}

}  // namespace glia::job

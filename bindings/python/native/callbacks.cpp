#include "training.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>

namespace glia::python {
namespace {

/// Tells a Python object of a run's events. It gets copies alone, so it may keep all that it sees.
class Reporter {
 public:
  Reporter(nb::handle listener, double interval) : listener_(listener), interval_(interval) {}

  void report(std::string_view event, Progress& progress) {
    const bool starts = event == "on_start";
    const auto now = std::chrono::steady_clock::now();
    if (!starts && event != "on_end" && now - last_report_ < interval_) return;
    last_report_ = now;
    if (starts) steps_ = epochs_ = 0;
    const History& history = progress.history;
    const InPython python;
    nb::dict news = news_of(history, std::exchange(steps_, history.batch_losses.size()),
                            std::exchange(epochs_, history.epochs.size()));
    news["position"] = nb::make_tuple(progress.epoch, progress.step);
    if (starts) {
      news["run"] = nb::make_tuple(progress.total_epochs(), progress.length.total_steps,
                                   progress.ranks.is_root(), nn::Module(progress.model));
    }
    const nb::object wishes = listener_.get().attr("hear")(event.data(), news);
    progress.stop |= nb::cast<bool>(wishes[0]);
    progress.checkpoint |= nb::cast<bool>(wishes[1]);
    progress.interrupt |= nb::cast<bool>(wishes[2]);
  }

 private:
  Reference listener_;
  std::chrono::duration<double> interval_;
  std::chrono::steady_clock::time_point last_report_;
  std::size_t steps_ = 0, epochs_ = 0;
};

/// Steps and epochs are reported at most once in `interval` seconds.
Callback reporting(nb::handle listener, const std::vector<std::string>& events, double interval,
                   bool is_passive) {
  const auto reporter = std::make_shared<Reporter>(listener, interval);
  const auto hook = [&](const char* event) -> Callback::Hook {
    if (std::ranges::count(events, event) == 0) return {};
    return [reporter, event](Progress& progress) { reporter->report(event, progress); };
  };
  return {.on_step = hook("on_step"),
          .on_epoch = hook("on_epoch"),
          .on_end = hook("on_end"),
          .on_start = hook("on_start"),
          .is_passive = is_passive};
}

/// Carries a text through checkpoints.
Callback storing(const std::string& key, nb::handle give, nb::handle take) {
  const auto save = [key, text = callback_of<std::string>(give)](Archive& archive) {
    archive.set_text(key, text());
  };
  const auto resume = [key, accept = callback_of<void, std::string>(take)](const Archive& archive) {
    const std::string* text = archive.find_text(key);
    if (text == nullptr) throw InputError("the checkpoint has no state for " + key);
    accept(*text);
  };
  return {.on_save = save, .on_resume = resume, .is_passive = true};
}

}  // namespace

nb::dict news_of(const History& history, std::size_t step, std::size_t epoch) {
  nb::list losses, epochs;
  for (const double loss : std::span(history.batch_losses).subspan(step)) losses.append(loss);
  for (const EpochResult& each : std::span(history.epochs).subspan(epoch))
    epochs.append(nb::make_tuple(each.train_loss, each.val_loss, each.metrics));
  const auto& [loading, compute, communication, validation, samples, flops] = history.timing;
  nb::dict news;
  news["batch_losses"] = nb::make_tuple(step, losses);
  news["epochs"] = nb::make_tuple(epoch, epochs);
  news["timing"] = nb::make_tuple(loading, compute, communication, validation, samples, flops);
  news["interrupted"] = history.interrupted;
  return news;
}

void bind_callbacks(nb::module_& native) {
  const nb::class_<Callback> callback(native, "Callback");
  native.def("early_stopping", early_stopping);
  native.def("keep_best", keep_best);
  native.def("save_best", [](nb::handle path) { return save_best(to_text(path)); });
  native.def("log_tensorboard", [](nb::handle path) { return log_tensorboard(to_text(path)); });
  native.def("reporting", reporting);
  native.def("storing", storing);
}

}  // namespace glia::python

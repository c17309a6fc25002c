#include "boundary.hpp"

#include <glia/dist/data_parallel.hpp>
#include <glia/dist/world.hpp>
#include <glia/job.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>

namespace glia::python {
namespace {

using Unlocked = nb::call_guard<InLibrary>;

/// A Python function, as one that the library may call on any thread.
template <class Result, class... Arguments>
std::function<Result(const Arguments&...)> callback_of(nb::handle callable) {
  if (callable.is_none()) return {};
  return [function = Reference(callable)](const Arguments&... arguments) -> Result {
    const InPython python;
    const nb::object result = function.get()(arguments...);
    if constexpr (!std::is_void_v<Result>) return nb::cast<Result>(result);
  };
}

template <class T>
std::optional<T> optional_entry(const nb::dict& options, const char* key) {
  return nb::cast<std::optional<T>>(options[key]);
}

/// The options that `TrainOptions` and `TrainerOptions` share.
template <class Options>
Options step_options(const nb::dict& given) {
  Options options;
  if (const nb::object loss = given["loss"]; PyCallable_Check(loss.ptr()) != 0) {
    options.loss = nn::Loss(callback_of<Tensor, Tensor, Tensor>(loss));
  } else if (!loss.is_none()) {
    options.loss = nn::make_loss(to_config(loss));
  }
  if (auto objective = callback_of<TensorMap, Batch>(given["objective"]))
    options.objective = std::move(objective);
  options.metrics = callback_of<TensorMap, Tensor, Tensor>(given["metrics"]);
  options.clip_norm = nb::cast<double>(given["clip_norm"]);
  options.compile = nb::cast<bool>(given["compile"]);
  options.precision = optional_entry<Precision>(given, "precision");
  return options;
}

/// The history from that step and that epoch on.
nb::dict news_of(const History& history, std::size_t step = 0, std::size_t epoch = 0) {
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

nb::dict train_model(const nn::Module& model, const Dataset& data,
                     const optim::Optimizer& optimizer, const nb::dict& given) {
  auto options = step_options<TrainOptions>(given);
  const Config plain = to_config(given["plain"]);
  options.epochs = plain.get<std::int64_t>("epochs");
  options.steps = plain.get<std::int64_t>("steps");
  options.batch_size = plain.get<std::int64_t>("batch_size");
  options.accumulate = plain.get<std::int64_t>("accumulate");
  options.shuffle = plain.get<bool>("shuffle");
  options.local_data = plain.get<bool>("local_data");
  if (plain.contains("seed")) options.seed = plain.get<std::uint64_t>("seed");
  if (const Config* average = plain.find("average")) {
    average->check_keys({"decay", "start"});
    options.average = {average->get("decay", optim::AverageOptions().decay),
                       average->get<std::int64_t>("start", 0)};
  }
  if (const Config* when = plain.find("checkpoint")) {
    options.checkpoint = {when->get<std::string>("path"),
                          when->get<std::int64_t>("every_epochs"),
                          when->get<std::int64_t>("every_steps"),
                          when->get<double>("every_minutes"),
                          when->get<bool>("resume"),
                          when->get<bool>("on_signal"),
                          (*when)["identity"]};
  }
  options.validation = optional_entry<Dataset>(given, "validation").value_or(Dataset());
  options.callbacks = nb::cast<std::vector<Callback>>(given["callbacks"]);
  if (!given["schedule"].is_none()) options.schedule = nb::cast<optim::Schedule>(given["schedule"]);
  History history;
  {
    const InLibrary library;
    if (const Config* schedule = plain.find("schedule"))
      options.schedule = optim::make_schedule(*schedule, run_length(model, data, options));
    history = train(model, data, optimizer, options);
  }
  return news_of(history);
}

/// `description` is a table, or the path of a job file.
nb::tuple run_python_job(nb::handle description, const nb::dict& given) {
  Config job = to_config(description);
  const Config plain = to_config(given["plain"]);
  const JobOptions options{
      .out = plain.get("out", ""),
      .base = plain.get("base", ""),
      .resume = plain.get<bool>("resume"),
      .device = parse_device(plain.get<std::string>("device")),
      .ranks = optional_entry<dist::Communicator>(given, "ranks").value_or(dist::Communicator()),
      .callbacks = nb::cast<std::vector<Callback>>(given["callbacks"]),
      .log = callback_of<void, std::string>(given["log"]),
      .on_signal = plain.get<bool>("on_signal")};
  std::vector<std::string> settings;
  for (const std::string& key : plain["settings"].keys())
    settings.push_back(key + '=' + to_string(plain["settings"][key]));
  const JobResult result = [&] {
    const InLibrary library;
    if (job.kind() == Config::Kind::text) job = read_job(job.as<std::string>(), settings);
    return run_job(job, options);
  }();
  return nb::make_tuple(result.model.defined() ? nb::cast(result.model) : nb::none(),
                        news_of(result.history), to_python(result.job), result.epoch,
                        result.scores);
}

void bind_datasets(nb::module_& native) {
  nb::class_<Dataset>(native, "Dataset")
      .def(nb::init<const TensorMap&>(), Unlocked())
      .def("__init__",
           [](Dataset* self, std::int64_t size, const nb::callable& loader) {
             using Indices = std::vector<std::int64_t>;
             const auto load = callback_of<Batch, Indices>(loader);
             new (self) Dataset(size, [load](Dataset::Indices indices) {
               return load(Indices(indices.begin(), indices.end()));
             });
           })
      .def(
          "split",
          [](const Dataset& self, double fraction, std::uint64_t seed) {
            auto [training, validation] = random_split(self, fraction, Generator(seed));
            return std::pair(std::move(training), std::move(validation));
          },
          Unlocked());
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

void bind_trainer(nb::module_& native) {
  // A text stands for a batch that could not be made, so that all ranks hear of it.
  const auto source = [](const TensorMap& batch, const std::string& fault) -> Trainer::BatchSource {
    return [&] { return fault.empty() ? batch : throw InputError(fault); };
  };
  nb::class_<StepResult>(native, "StepResult")
      .def_ro("loss", &StepResult::loss)
      .def_ro("terms", &StepResult::terms)
      .def_ro("metrics", &StepResult::metrics);
  nb::class_<Trainer>(native, "Trainer")
      .def(
          "__init__",
          [](Trainer* self, const nn::Module& model, const optim::Optimizer* optimizer,
             const nb::dict& given) {
            const auto options = step_options<TrainerOptions>(given);
            const InLibrary library;
            new (self) Trainer(optimizer != nullptr ? Trainer(model, *optimizer, options)
                                                    : Trainer(model, options));
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("__init__",
           [](Trainer* self, const nb::str& path, const nb::dict& given) {
             const auto options = step_options<TrainerOptions>(given);
             const std::string file = to_text(path);
             const InLibrary library;
             new (self) Trainer(file, options);
           })
      .def("model", [](const Trainer& self) { return self.model(); })
      .def(
          "optimizer",
          [](Trainer& self) { return std::pair(self.optimizer(), self.optimizer().parameters()); },
          Unlocked())
      .def("save",
           [](const Trainer& self, const nb::str& path) {
             const std::string file = to_text(path);
             const InLibrary library;
             self.save(file);
           })
      .def(
          "step",
          [source](Trainer& self, const TensorMap& batch, const std::string& fault) {
            return self.step(source(batch, fault));
          },
          Unlocked())
      .def(
          "fit_signature",
          [source](Trainer& self, const TensorMap& batch, const std::string& fault) {
            self.fit_signature(source(batch, fault));
          },
          Unlocked())
      .def("evaluate", &Trainer::evaluate, Unlocked())
      .def("set_parameters", &Trainer::set_parameters, Unlocked())
      .def("distribute", &Trainer::distribute, Unlocked());
}

/// Lives from the start of a `with` block until `close`.
struct RankScope {
  std::optional<dist::DataParallel> together;
  std::optional<dist::Alone> alone;
};

void bind_ranks(nb::module_& native) {
  using dist::Communicator;
  nb::class_<Communicator>(native, "Communicator")
      .def_static("from_mpi_handle", dist::from_mpi_handle, Unlocked())
      .def_prop_ro("rank", &Communicator::rank)
      .def_prop_ro("size", &Communicator::size)
      .def("barrier", &Communicator::barrier, Unlocked())
      .def("sum", &Communicator::sum, Unlocked())
      .def("mean", &Communicator::mean, Unlocked())
      .def("min", &Communicator::min, Unlocked())
      .def("max", &Communicator::max, Unlocked())
      .def(
          "all_gather",
          [](const Communicator& self, const Tensor& x, std::int64_t axis) {
            return self.all_gather(x, axis);
          },
          nb::arg("x"), nb::arg("axis") = 0, Unlocked())
      .def(
          "announce_failure",
          [](const Communicator& self, const std::string& cause) {
            self.announce_failure(Error(cause));
          },
          Unlocked());
  nb::class_<RankScope>(native, "RankScope")
      .def("__init__", [](RankScope* self) { (new (self) RankScope)->alone.emplace(); })
      .def(
          "__init__",
          [](RankScope* self, const nn::Module& model, const Communicator& ranks) {
            (new (self) RankScope)->together.emplace(model, ranks);
          },
          Unlocked())
      .def("close", [](RankScope& self) {
        self.together.reset();
        self.alone.reset();
      });
}

}  // namespace

void bind_training(nb::module_& native) {
  bind_datasets(native);
  bind_callbacks(native);
  bind_trainer(native);
  bind_ranks(native);
  native.def("train", train_model);
  native.def("run_job", run_python_job);
  native.def(
      "predict",
      [](const nn::Module& model, const Tensor& samples, std::int64_t batch_size) {
        return predict(model, samples, batch_size);
      },
      Unlocked());
  native.def(
      "output_shapes",
      [](const nn::Module& model, const std::vector<Tensor>& inputs) {
        std::vector<TensorType> types;
        for (const Tensor& x : inputs) types.push_back({x.shape(), x.dtype(), model.device()});
        std::vector<std::vector<std::int64_t>> shapes;
        for (const TensorType& type : model.output_types(types))
          shapes.emplace_back(type.shape.begin(), type.shape.end());
        return shapes;
      },
      Unlocked());
}

}  // namespace glia::python

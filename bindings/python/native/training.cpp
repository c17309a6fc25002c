#include "training.hpp"

#include <glia/job.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace glia::python {
namespace {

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

}  // namespace

void bind_training(nb::module_& native) {
  bind_datasets(native);
  bind_callbacks(native);
  bind_trainer(native);
  bind_ranks(native);
  native.def("train", train_model);
  native.def("run_job", run_python_job);
}

}  // namespace glia::python

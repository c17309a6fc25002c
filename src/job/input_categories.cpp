#include "job/input_categories.hpp"

#include "core/fail.hpp"
#include "dist/agreement.hpp"

#include <glia/ops/creation.hpp>

#include <cmath>

namespace glia::job {

void learn_texts(std::vector<Field>& inputs, const Samples& samples, const io::Runs& training) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Column& column = samples.inputs[i];
    if (column.values.defined()) continue;
    std::set<std::string> texts;
    samples.numbers_of(training).visit([&](const io::Run& run) {
      texts.insert(column.labels.begin() + run.first, column.labels.begin() + run.end());
    });
    texts.erase("");
    if (texts.empty()) fail<InputError>("{} has no value in the training part", column.origin());
    inputs[i].classes.assign(texts.begin(), texts.end());
    inputs[i].transform = "categories";
    // So that it has room for a missing value.
    inputs[i].dtype = DType::float64;
  }
}

void learn_codes(std::vector<Field>& inputs, const Samples& samples, const io::Runs& training) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Config& transform = inputs[i].transform;
    const Column& column = samples.inputs[i];
    if (transform == Config() || transform.type() != "categories" || transform.contains("codes") ||
        !column.labels.empty() || !inputs[i].min.empty())
      continue;
    std::set<std::int64_t> codes;
    column.visit(samples.numbers_of(training), [&](const Tensor& values, Dataset::Indices numbers) {
      column.require_valid({.name = inputs[i].name, .kind = Kind::index}, values, numbers);
      for (const double code : values.to(DType::float64).read<double>()) {
        if (!std::isnan(code)) codes.insert(std::llround(code));
      }
    });
    const Tensor own = tensor(std::vector(codes.begin(), codes.end()));
    const Tensor all =
        column.ranks.all_gather(own, 0, dist::gather_numbers(column.ranks, own.size(0)));
    for (const std::int64_t code : all.read<std::int64_t>()) codes.insert(code);
    if (codes.empty()) fail<InputError>("{} has no value in the training part", column.origin());
    // In the order of keys that a checkpoint gives back.
    Config listed{{"codes", Config::list({codes.begin(), codes.end()})}, {"type", "categories"}};
    for (const std::string& key : transform.keys()) listed.set(key, transform[key]);
    transform = listed;
  }
}

}  // namespace glia::job

#include "train/position.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "io/model_archive.hpp"

#include <algorithm>
#include <map>

namespace glia {
namespace {

constexpr std::string_view metrics_prefix = "metrics/";
constexpr std::string_view terms_prefix = "terms/";
constexpr std::string_view more_prefix = "more/";

Archive pack_history(std::span<const double> batch_losses, std::span<const EpochResult> epochs) {
  Archive archive;
  archive.put("batch_losses", std::vector(batch_losses.begin(), batch_losses.end()));
  std::vector<double> training, validation;
  std::map<std::string, std::vector<Tensor>> metrics;
  for (const EpochResult& epoch : epochs) {
    training.push_back(epoch.train_loss);
    if (epoch.val_loss) validation.push_back(*epoch.val_loss);
    // They are stored back from the last epoch, for as far as each goes without a gap.
    std::erase_if(metrics, [&](const auto& entry) { return !epoch.metrics.contains(entry.first); });
    for (const auto& [name, value] : epoch.metrics) metrics[name].push_back(value);
  }
  archive.put("train_losses", training);
  archive.put("val_losses", validation);
  for (const auto& [name, values] : metrics)
    archive.put(std::string(metrics_prefix) + name, stack(values));
  return archive;
}

void append_history(const Archive& archive, History& history) {
  std::ranges::copy(archive.get<std::vector<double>>("batch_losses"),
                    std::back_inserter(history.batch_losses));
  const auto training = archive.get<std::vector<double>>("train_losses");
  const auto validation = archive.get<std::vector<double>>("val_losses");
  for (std::size_t i = 0; i < training.size(); ++i) {
    history.epochs.push_back({training[i]});
    if (i < validation.size()) history.epochs.back().val_loss = validation[i];
  }
  // A metric may have been added in an earlier resume.
  for (const auto& [name, values] : io::under(metrics_prefix, archive.tensors)) {
    const std::int64_t count = std::min(values.size(0), std::ssize(training));
    for (std::int64_t back = 1; back <= count; ++back) {
      history.epochs.end()[-back].metrics.set(name, values[values.size(0) - back]);
    }
  }
}

/// A long history is stored in pieces, as each tensor has to fit a memory budget by itself.
std::string piece_prefix(std::size_t piece) {
  return piece == 0 ? "" : fmt::format("{}{}/", more_prefix, piece);
}

template <class T>
std::span<const T> piece_of(const std::vector<T>& all, std::size_t piece, std::size_t size) {
  const std::span<const T> rest = std::span(all).subspan(std::min(piece * size, all.size()));
  return rest.first(std::min(size, rest.size()));
}

}  // namespace

Archive pack_progress(const Position& position, const History& history) {
  Archive archive;
  archive.put("seed", static_cast<std::int64_t>(position.seed));
  archive.put("is_within_epoch", position.is_within_epoch);
  archive.put("batches", position.batches);
  for (const auto& [name, mean] : position.loss.terms) {
    const std::string prefix = name.empty() ? "" : fmt::format("{}{}/", terms_prefix, name);
    archive.put(prefix + "loss_sum", mean.sum);
    archive.put(prefix + "loss_weight", mean.weight);
  }
  for (std::size_t piece = 0;; ++piece) {
    const auto losses = piece_of(history.batch_losses, piece, 8192);
    const auto epochs = piece_of(history.epochs, piece, 256);
    if (piece > 0 && losses.empty() && epochs.empty()) return archive;
    io::add_under(piece_prefix(piece), pack_history(losses, epochs).tensors, archive.tensors);
  }
}

void unpack_progress(const Archive& archive, Position& position, History& history) {
  position = {static_cast<std::uint64_t>(archive.get<std::int64_t>("seed")),
              archive.get<bool>("is_within_epoch"), archive.get<std::int64_t>("batches")};
  const auto add_term = [&](const std::string& name, const std::string& prefix) {
    position.loss.terms.emplace_back(name,
                                     WeightedMean{archive.get<double>(prefix + "loss_sum"),
                                                  archive.get<double>(prefix + "loss_weight")});
  };
  if (archive.tensors.contains("loss_sum")) add_term("", "");
  for (const std::string& key : io::under(terms_prefix, archive.tensors).names()) {
    const std::string name = key.substr(0, key.rfind('/'));
    if (key.ends_with("/loss_sum")) add_term(name, fmt::format("{}{}/", terms_prefix, name));
  }
  append_history(archive, history);
  std::map<std::string, Archive> pieces;
  for (const auto& [key, values] : io::under(more_prefix, archive.tensors)) {
    const std::size_t cut = key.find('/');
    pieces[key.substr(0, cut)].tensors.set(key.substr(cut + 1), values);
  }
  for (std::size_t piece = 1; piece <= pieces.size(); ++piece)
    append_history(pieces[std::to_string(piece)], history);
  history.compared = {history.epochs.size(), history.best_epoch()};
}

}  // namespace glia

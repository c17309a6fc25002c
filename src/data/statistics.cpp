#include "data/statistics.hpp"

#include <glia/ops.hpp>
#include <glia/random.hpp>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "data/chunks.hpp"
#include "dist/agreement.hpp"
#include "dist/share.hpp"
#include "ir/trace.hpp"
#include "nn/output_bounds.hpp"
#include "nn/signed.hpp"
#include "ops/replicas.hpp"

#include <numeric>

namespace glia {
namespace {

/// Whether the numbers differ by no more than their rounding.
bool is_constant(const Field& field, double least, double most) {
  const bool are_floats = field.dtype == DType::float32 && least == static_cast<float>(least) &&
                          most == static_cast<float>(most);
  return most - least <= (are_floats ? 0x1p-22 : 1e-14) * std::max(std::abs(least), std::abs(most));
}

bool is_unseen(const std::vector<Moments>& positions) {
  return std::ranges::all_of(positions, [](const Moments& at) { return at.count == 0; });
}

Shape keeping(const Shape& shape, const Axes& axes) {
  return statistics_shape({.shape = shape, .per = axes});
}

/// The channels, and each named axis along which the spread of a channel changes a hundredfold.
Axes usual_axes(const Field& field, Axes channels, const std::vector<Moments>& elements) {
  // The times of a history share their statistics, so that their differences mean something.
  if (has_history_axis(field) && !channels.empty() && channels[0] == 0) channels.erase(0);
  const bool is_grey_image = field.dtype == DType::uint8 && field.shape.size() == 2;
  if (is_grey_image) return {};
  Axes axes;
  for (std::int64_t axis = 0; axis < field.shape.size(); ++axis) {
    const auto changes_scale = [&] {
      Shape shape = keeping(field.shape, channels);
      shape[axis] = field.shape[axis];
      std::vector<Moments> spreads = pool(elements, fixed_part(field.shape), shape);
      for (Moments& at : spreads) {
        const bool varies = at.count > 0 && !is_constant(field, at.min, at.max);
        at = varies ? Moments{.count = 1, .min = at.deviation(), .max = at.deviation()} : Moments();
      }
      return std::ranges::any_of(pool(spreads, shape, keeping(field.shape, channels)),
                                 [](const Moments& along) { return along.max > 100 * along.min; });
    };
    const bool is_candidate = field.normalize != Normalization::none && field.shape[axis] > 1 &&
                              !field.axes.empty() && !field.axes[axis].name.empty();
    if (std::ranges::count(channels, axis) > 0 || (is_candidate && changes_scale()))
      axes.push_back(axis);
  }
  return axes;
}

struct Scaling {
  double shift = 0, scale = 1, error_scale = 0;
};

/// A bound that the network sets must hold in the data's own units. The loss then still counts
/// errors against the data's spread.
Scaling scaling_for(const Field& field, const Moments& seen, const nn::Bounds& bounds) {
  if (field.normalize == Normalization::none) return {};
  if (seen.count == 0) return {0, 0};
  if (is_constant(field, seen.min, seen.max)) return {seen.min, 0};
  const bool is_minmax = field.normalize == Normalization::minmax;
  const Scaling usual =
      is_minmax ? Scaling{seen.min, seen.max - seen.min} : Scaling{seen.mean, seen.deviation()};
  if (bounds.is_free()) return usual;
  if (bounds.is_sign()) {
    return {0, is_minmax ? std::max(-seen.min, seen.max) : std::hypot(seen.mean, usual.scale),
            usual.scale};
  }
  const bool exceeds = seen.min < bounds.least || seen.max > bounds.most;
  if (is_minmax && (bounds.are_probabilities() || exceeds)) return usual;
  return {0, 1, usual.scale};
}

/// With `marks_gaps`, a position that is missing throughout gets an empty range.
void fit_field(Field& field, const Seen& seen, const nn::Bounds& bounds, bool marks_gaps) {
  const bool has_transform = !field.shift.empty();
  field.min = field.max = {};
  for (std::size_t i = 0; i < seen.raw.size(); ++i) {
    const Moments& at = seen.raw[i];
    // A constant's range must stay one point, for training to notice when it varies.
    if (has_transform && field.scale[i] == 0 && at.count > 0 && !is_mapped(field)) {
      field.min.push_back(field.shift[i]);
      field.max.push_back(field.shift[i]);
      continue;
    }
    field.min.push_back(at.count > 0 ? at.min : marks_gaps ? 1 : 0);
    field.max.push_back(at.count > 0 ? at.max : 0);
    if (has_transform) continue;
    const auto [shift, scale, error_scale] = scaling_for(field, seen.mapped[i], bounds);
    field.shift.push_back(shift);
    field.scale.push_back(scale);
    if (!bounds.is_free()) field.error_scale.push_back(error_scale);
  }
}

/// What the network allows each output field to be, before its transform.
std::vector<nn::Bounds> bounds_of_outputs(const nn::Module& model) {
  const Codec& codec = nn::codec_of(model);
  std::vector<nn::Bounds> bounds(codec.outputs.fields.size());
  const std::vector<Tensor> extremes = nn::output_extremes(
      model.without_signature(), codec.examples(nn::example_rows, nn::dtype_of_weights(model)));
  if (extremes.empty()) return bounds;
  const std::vector<Tensor> gathered = codec.gather(extremes);
  for (std::size_t p = 0; p < gathered.size(); ++p) {
    const PortCodec& port = codec.outputs.ports[p];
    if (port.has_classes() || nn::Bounds(gathered[p]).is_free()) continue;
    auto position = port.fields.begin();
    for (const Tensor& own : port.separate(port.in_port_shape(gathered[p])))
      bounds[*position++] = nn::Bounds(own);
  }
  return bounds;
}

/// Noise may carry the targets a little beyond a bound.
void require_within(const Field& field, const std::vector<Moments>& seen,
                    const nn::Bounds& bounds) {
  const bool is_regressed = field.normalize != Normalization::none || is_distance(field.loss);
  for (std::size_t i = 0; is_regressed && bounds.hold_everywhere && i < seen.size(); ++i) {
    const Moments& at = seen[i];
    const double shift = field.shift.empty() ? 0 : field.shift[i];
    const double scale = field.scale.empty() ? 1 : field.scale[i];
    if (at.count == 0 || scale == 0 || is_constant(field, at.min, at.max)) continue;
    const double least = shift + scale * bounds.least, most = shift + scale * bounds.most;
    if (at.min >= least - at.deviation() / 2 && at.max <= most + at.deviation() / 2) continue;
    fail<InputError>(
        "the model's last layer keeps '{}' from {:.3g} to {:.3g}, but the data run from {:g} to "
        "{:g}; use a model without that layer",
        field.name, least, most, at.min, at.max);
  }
}

/// The same for the bounds that the field itself states.
void require_within_bounds(const Field& field, const std::vector<Moments>& seen) {
  Moments all;
  for (const Moments& at : seen) all.merge(at);
  if (all.count == 0) return;
  const bool is_below = field.lower && all.min < *field.lower - all.deviation() / 2;
  if (!is_below && !(field.upper && all.max > *field.upper + all.deviation() / 2)) return;
  fail<InputError>("the data contradict the {} bound of '{}', {:g}: they run from {:g} to {:g}",
                   is_below ? "lower" : "upper", field.name,
                   (is_below ? field.lower : field.upper).value_or(0), all.min, all.max);
}

void require_reachable(const std::vector<Field>& fields, const std::vector<Seen>& seen,
                       const std::vector<nn::Bounds>& bounds) {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].statistic != Statistic::value) continue;
    require_within(fields[i], seen[i].mapped, bounds[i]);
    require_within_bounds(fields[i], seen[i].raw);
  }
}

/// A spread or a quantile is in the units of its target's loss.
void follow_targets(const Side& side, std::vector<Field>& fields) {
  for (Field& field : fields) {
    if (field.statistic == Statistic::value) continue;
    const Field& target = fields[side.position_of(field.target)];
    const auto statistics = [](auto& of) {
      return std::tie(of.normalize, of.per, of.shift, of.scale, of.error_scale, of.min, of.max);
    };
    statistics(field) = statistics(target);
  }
}

/// Gives false if nothing had to change.
bool widen_fields(std::vector<Field>& fields, const std::vector<Seen>& seen, bool learns) {
  bool has_changed = false;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Field& field = fields[i];
    if (is_unseen(seen[i].raw)) continue;
    const bool has_none = field.min.empty();
    field.min.resize(seen[i].raw.size());
    field.max.resize(seen[i].raw.size());
    for (std::size_t j = 0; j < seen[i].raw.size(); ++j) {
      const Moments &at = seen[i].raw[j], &mapped = seen[i].mapped[j];
      const bool was_constant = !field.scale.empty() && field.scale[j] == 0;
      if (at.count == 0 || (!learns && !has_none && was_constant)) continue;
      const bool is_new = has_none || field.min[j] > field.max[j];
      has_changed |= is_new || at.min < field.min[j] || at.max > field.max[j];
      if (is_new && was_constant && !has_none && mapped.count > 0) field.shift[j] = mapped.min;
      field.min[j] = is_new ? at.min : std::min(field.min[j], at.min);
      field.max[j] = is_new ? at.max : std::max(field.max[j], at.max);
      if (!learns || !was_constant) continue;
      const double span =
          std::max(mapped.max, field.shift[j]) - std::min(mapped.min, field.shift[j]);
      // The constant may come back as a float32.
      if (span <= 0x1p-22 * std::abs(field.shift[j])) continue;
      field.scale[j] = span;
      has_changed = true;
    }
  }
  return has_changed;
}

/// Other data show in nearly every sample, so a few are compared.
bool have_same_samples(const Dataset& data, const dist::Communicator& ranks) {
  if (ranks.size() == 1) return true;
  std::vector<std::int64_t> indices(std::min<std::int64_t>(data.size(), 16));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i)
    indices[i] = i * data.size() / std::ssize(indices);
  const GeneratorScope same_noise{Generator()};
  std::uint64_t hash = data.size();
  for (const auto& [name, values] : indices.empty() ? Batch() : data.batch(indices)) {
    const auto bytes = values.to(Device::cpu()).read<std::byte>();
    hash = hash_bytes({bytes.data(), bytes.data() + bytes.size()}, hash);
  }
  const Shape all = dist::gather_numbers(ranks, static_cast<std::int64_t>(hash));
  return std::ranges::count(all, all[0]) == ranks.size();
}

/// Of all ranks' samples. Ranks that have the same ones each read a share.
Survey survey_of(const nn::Module& model, const Dataset& data, const dist::Communicator& ranks) {
  Survey survey(model);
  const Codec& codec = nn::codec_of(model);
  const dist::Share own(data.size(), have_same_samples(data, ranks) ? ranks : dist::Communicator());
  std::int64_t width = 0;
  for (const Port& port : codec.signature.input_ports) width += fixed_part(port.shape).numel();
  std::int64_t rows = std::max<std::int64_t>(rows_per_chunk({width}), 16);
  if (data.streaming()) rows = round_up(data.streaming()->block, rows);
  for (const io::Run& run : io::cut_into({own.first, own.size}, rows)) {
    const Batch batch = data.batch(run.indices());
    const std::vector<Tensor> inputs = codec.inputs_in(batch);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      codec.inputs.ports[i].require_valid(inputs[i], codec.may_lack_inputs(), run.first);
    survey.add(inputs,
               codec.has_targets(batch) ? codec.counted_targets_in(batch) : std::vector<Tensor>(),
               run.first);
  }
  survey.merge(ranks);
  return survey;
}

}  // namespace

Survey::Survey(const nn::Module& model) : model_(model), laws_(nn::codec_of(model)) {
  const Codec& codec = nn::codec_of(model_);
  codec_ = model_.signature_slot()->codec;
  for (const auto& [side, all] :
       {std::pair(&codec.inputs, &inputs_), {&codec.outputs, &targets_}}) {
    for (const PortCodec& port : side->ports) {
      PortMoments& own = all->emplace_back(PortMoments{ElementMoments(port.port.shape), {}});
      for (std::size_t i = 0; i < port.fields.size() && !own.mapped; ++i) {
        if (is_mapped(port.field(i))) own.mapped = own.raw;
      }
    }
  }
  for (const Field& field : codec.signature.inputs)
    indices_.emplace_back(field.kind == Kind::index ? field.index_count : 0);
}

void Survey::add(const std::vector<Tensor>& joined_inputs,
                 const std::vector<Tensor>& joined_targets, std::int64_t first_sample) {
  const auto add_side = [](std::vector<PortMoments>& ports, const std::vector<Tensor>& raw,
                           const std::vector<Tensor>& mapped) {
    for (std::size_t i = 0; i < raw.size(); ++i) {
      ports[i].raw.add(raw[i]);
      if (auto& own = ports[i].mapped) own->add(mapped[i]);
    }
  };
  add_side(inputs_, joined_inputs, codec_->transformed(joined_inputs));
  add_side(targets_, joined_targets, codec_->learned(joined_targets, codec_->given(joined_inputs)));
  laws_.add(joined_inputs, joined_targets, first_sample);
  for (std::size_t p = 0; p < joined_inputs.size(); ++p) {
    const PortCodec& port = codec_->inputs.ports[p];
    if (std::ranges::all_of(port.fields, [&](std::size_t i) { return indices_[i].empty(); }))
      continue;
    auto position = port.fields.begin();
    for (const Tensor& values : port.separate(joined_inputs[p])) {
      std::vector<std::uint8_t>& seen = indices_[*position++];
      for (const double index : values.to_vector<double>()) {
        if (index >= 0 && index < static_cast<double>(seen.size()))
          seen[static_cast<std::size_t>(index)] = 1;
      }
    }
  }
}

void Survey::merge(const dist::Communicator& ranks) {
  for (std::vector<PortMoments>* side : {&inputs_, &targets_}) {
    for (PortMoments& port : *side) {
      port.raw.merge(ranks);
      if (port.mapped) port.mapped->merge(ranks);
    }
  }
  laws_.merge(ranks);
  for (std::vector<std::uint8_t>& seen : indices_) {
    if (!seen.empty()) seen = ranks.max(tensor(seen)).to_vector<std::uint8_t>();
  }
}

std::vector<Seen> Survey::by_field(const Side& side, std::vector<Field>& fields,
                                   const std::vector<PortMoments>& ports) {
  std::vector<Seen> all(fields.size());
  for (std::size_t p = 0; p < ports.size(); ++p) {
    const PortCodec& port = side.ports[p];
    const auto& [raw_port, mapped_port] = ports[p];
    const Shape shape = with_batch_axis(fixed_part(port.port.shape), 1);
    const std::vector<Tensor> places = port.separate(reshape(arange(shape.numel()), shape));
    for (std::size_t i = 0; i < places.size(); ++i) {
      Field& field = fields[port.fields[i]];
      std::vector<Moments> raw, mapped;
      for (const std::int64_t place : places[i].read<std::int64_t>()) {
        raw.push_back(raw_port[place]);
        mapped.push_back(mapped_port ? (*mapped_port)[place] : raw.back());
      }
      if (!field.per && field.shift.empty() && field.min.empty())
        field.per = usual_axes(field, port.channel_axes(i), mapped);
      const Shape from = fixed_part(field.shape), to = statistics_shape(field);
      all[port.fields[i]] = {pool(raw, from, to), pool(mapped, from, to)};
    }
  }
  return all;
}

bool Survey::note_indices(std::vector<Field>& inputs, bool is_first) const {
  bool has_changed = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::vector<std::int64_t>& unseen = inputs[i].unseen;
    if (is_first || inputs[i].min.empty()) {
      unseen.resize(indices_[i].size());
      std::iota(unseen.begin(), unseen.end(), 0);
    }
    has_changed |= std::erase_if(unseen, [&](std::size_t index) {
                     return index < indices_[i].size() && indices_[i][index] != 0;
                   }) > 0;
  }
  return has_changed;
}

void Survey::fit() const {
  Signature fitted = *model_.signature();
  note_indices(fitted.inputs, /*is_first=*/true);
  const bool marks_gaps = codec_->may_lack_inputs();
  const auto inputs = by_field(codec_->inputs, fitted.inputs, inputs_);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    fit_field(fitted.inputs[i], inputs[i], {}, marks_gaps);
  const auto targets = by_field(codec_->outputs, fitted.outputs, targets_);
  const std::vector<nn::Bounds> bounds = bounds_of_outputs(model_);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    Field& field = fitted.outputs[i];
    if (is_unseen(targets[i].mapped)) {
      if (field.normalize == Normalization::none || !field.shift.empty()) continue;
      fail<InputError>("there is no value of the target '{}' to normalise it by", field.name);
    }
    fit_field(field, targets[i], bounds[i], marks_gaps);
  }
  glia::require_reachable(fitted.outputs, targets, bounds);
  laws_.require_obeyed();
  follow_targets(codec_->outputs, fitted.outputs);
  model_.signature_slot()->replace(std::move(fitted));
}

void Survey::require_reachable() const {
  std::vector<Field> fields = model_.signature()->outputs;
  const auto targets = by_field(codec_->outputs, fields, targets_);
  glia::require_reachable(fields, targets, bounds_of_outputs(model_));
  laws_.require_obeyed();
}

void Survey::widen(bool learns) const {
  Signature wider = *model_.signature();
  bool has_changed = note_indices(wider.inputs, /*is_first=*/false);
  has_changed |=
      widen_fields(wider.inputs, by_field(codec_->inputs, wider.inputs, inputs_), learns);
  has_changed |=
      widen_fields(wider.outputs, by_field(codec_->outputs, wider.outputs, targets_), learns);
  if (has_changed) model_.signature_slot()->replace(std::move(wider));
}

void fit_signature(const nn::Module& model, const Dataset& data, const dist::Communicator& ranks) {
  const dist::Communicator all =
      ranks.size() == 1 && ir::replicas() ? dist::Communicator(ir::replicas()) : ranks;
  const ir::ReplicaScope alone(nullptr);
  const Codec& codec = nn::codec_of(model);
  if (!dist::is_true_anywhere(all, data.size() > 0))
    fail<InputError>("fit_signature: there are no samples");
  const auto is_trained = [](const Parameter& each) { return ir::CellState::of(each)->is_trained; };
  if (!codec.is_fitted() && std::ranges::any_of(model.parameters(), is_trained)) {
    fail(
        "fit_signature: the weights were trained without this normalisation, so it would change "
        "their predictions. Fit before training, or give the fields no `normalize`. If the "
        "network was trained on values that were normalised in this way, fit a `clone()` of it");
  }
  const Survey survey = dist::guarded(all, [&] { return survey_of(model, data, all); });
  if (!codec.is_fitted()) return survey.fit();
  survey.require_reachable();
  survey.widen(/*learns=*/false);
}

}  // namespace glia

// Writes the data of "channel.toml": long waves in a periodic channel with a rough bed, under a
// gusty wind. The shallow-water equations are solved on a fine grid, and measured on a coarse one.
// "channel.nc" is for training. Further runs go to "channel_truth.nc" as they are, and to
// "channel_measured.nc" with the instruments' noise.
//
//     channel [FOLDER] [RUNS] [NOISE]
#include <glia/files.hpp>
#include <glia/ops.hpp>
#include <glia/random.hpp>

#include <array>
#include <cmath>
#include <iostream>
#include <numbers>
#include <string>
#include <valarray>

using namespace glia;

namespace {

using Profile = std::valarray<double>;
/// The height of the surface in m, and the velocity in m/s.
using State = std::array<Profile, 2>;

constexpr int cells = 256, stored_cells = 64, substeps = 8, times = 48;
constexpr double length = 640e3, dx = length / cells, stored_step = 300;
constexpr double gravity = 9.81, viscosity = 2e3, drag = 2.5e-3, density = 1025;

Profile wave(int number, double phase) {
  Profile values(cells);
  for (int i = 0; i < cells; ++i)
    values[i] = std::sin(2 * std::numbers::pi * number * (i + 0.5) / cells + phase);
  return values;
}

Profile slope(const Profile& f) { return (f.cshift(1) - f.cshift(-1)) / (2 * dx); }
Profile curvature(const Profile& f) { return (f.cshift(1) - 2.0 * f + f.cshift(-1)) / (dx * dx); }

State tendency(const State& state, const Profile& depth, double stress) {
  const auto& [height, u] = state;
  const Profile water = depth + height;
  return {viscosity * curvature(height) - slope(water * u),
          viscosity * curvature(u) - slope(gravity * height + 0.5 * u * u) +
              (stress / density - drag * u * abs(u)) / water};
}

/// By the Runge-Kutta method of three stages that weather models use.
void advance(State& state, const Profile& depth, double stress) {
  for (int i = 0; i < substeps; ++i) {
    const State start = state;
    for (const double share : {1.0 / 3, 0.5, 1.0}) {
      const State rate = tendency(state, depth, stress);
      for (const int k : {0, 1}) state[k] = start[k] + share * stored_step / substeps * rate[k];
    }
  }
}

void append_cell_means(const Profile& fine, std::vector<float>& stored) {
  constexpr int width = cells / stored_cells;
  for (int i = 0; i < cells; i += width)
    stored.push_back(static_cast<float>(Profile(fine[std::slice(i, width, 1)]).sum() / width));
}

struct Runs {
  Tensor depth, stress, height, velocity;
};

Runs simulate(std::int64_t runs) {
  const Profile depth = 100.0 + 25.0 * wave(1, 0) + 15.0 * wave(3, 1);
  const auto normal = [] { return randn({}).item<double>(); };
  std::vector<float> heights, velocities, stresses, depths;
  append_cell_means(depth, depths);
  for (std::int64_t run = 0; run < runs; ++run) {
    State state{Profile(cells), Profile(cells)};
    for (int number = 1; number <= 6; ++number) {
      for (const int k : {0, 1}) {
        const double phase = 2 * std::numbers::pi * rand({}).item<double>();
        state[k] += (k == 0 ? 0.6 : 0.2) * normal() / std::sqrt(number) * wave(number, phase);
      }
    }
    double stress = normal();
    for (int time = 0; time < times; ++time) {
      append_cell_means(state[0], heights);
      append_cell_means(state[1], velocities);
      stresses.push_back(static_cast<float>(stress));
      advance(state, depth, stress);
      stress = 0.95 * stress + 0.3 * normal();
    }
  }
  const Shape shape{runs, times, stored_cells};
  return {tensor(depths), tensor(stresses, {runs, times}), tensor(heights, shape),
          tensor(velocities, shape)};
}

/// With the errors of an altimeter and a current meter, times `noise`.
void write_runs(const std::string& path, const Runs& runs, double noise) {
  const auto measured = [&](const Tensor& x, double error) {
    return x + noise * error * randn(x.shape());
  };
  const std::vector<std::string> all{"run", "time", "x"};
  write_netcdf(path, {{"time",
                       stored_step * arange(times, DType::float64),
                       {"time"},
                       {{"units", "seconds since 2020-01-01"}}},
                      {"x", linspace(5, 635, stored_cells), {"x"}, {{"units", "km"}}},
                      {"depth", runs.depth, {"x"}, {{"units", "m"}}},
                      {"wind_stress", runs.stress, {"run", "time"}, {{"units", "Pa"}}},
                      {"height", measured(runs.height, 0.15), all, {{"units", "m"}}},
                      {"velocity", measured(runs.velocity, 0.05), all, {{"units", "m s-1"}}}});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : ".";
  const std::int64_t runs = argc > 2 ? std::stoi(argv[2]) : 60;
  const double noise = argc > 3 ? std::stod(argv[3]) : 1;
  manual_seed(1);
  write_runs(folder + "/channel.nc", simulate(runs), noise);
  const Runs others = simulate((runs + 3) / 4);
  write_runs(folder + "/channel_truth.nc", others, 0);
  write_runs(folder + "/channel_measured.nc", others, noise);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Writes the output of a toy climate model for emulator.toml: a NetCDF file for each year, and one
// of static fields. Its physics is radiative cooling, evaporation, a convective adjustment in the
// manner of Betts and Miller, and large-scale condensation.
#include <glia/glia.hpp>

#include "command_line.hpp"

#include <filesystem>
#include <numbers>

using namespace glia;

namespace {

constexpr std::int64_t levels = 20, times = 73;
constexpr double pi = std::numbers::pi, gravity = 9.81, warming_per_water = 2490;
constexpr DType wide = DType::float64;

/// The axes are time, level, latitude and longitude.
Tensor along(std::int64_t axis, const Tensor& values) {
  Shape shape{1, 1, 1, 1};
  shape[axis] = values.numel();
  return reshape(values, shape);
}

struct Planet {
  explicit Planet(std::int64_t rows)
      : lat((arange(rows, wide) + 0.5) * 180 / rows - 90),
        lon(arange(2 * rows, wide) * 180 / rows),
        y(along(2, lat) * pi / 180),
        x(along(3, lon) * pi / 180),
        height(2000 * relu(sin(2 * x + y) * cos(3 * y) + 0.4 * sin(5 * x) - 0.2)),
        surface(where(abs(y) > 1.2, 3, where(height > 0, 2, ones_like(height)))) {}

  Tensor sigma = (arange(levels, wide) + 0.5) / levels;
  Tensor lat, lon, y, x, height, surface;
};

Tensor saturation(const Tensor& t, const Tensor& p) {
  return 380 / p * exp(17.67 * (t - 273.15) / (t - 29.65));
}

/// Noise for each column that varies smoothly with height.
Tensor weather(const Planet& planet) {
  Tensor all = zeros({}, wide);
  for (int mode = 0; mode < 4; ++mode) {
    all = all + randn({times, 1, planet.lat.numel(), planet.lon.numel()}, wide) *
                    cos(mode * pi * along(1, planet.sigma)) / (1 + mode);
  }
  return all;
}

std::vector<LabelledArray> simulate(const Planet& planet, const Tensor& hours) {
  const Tensor sigma = along(1, planet.sigma), time = along(0, hours), &y = planet.y;
  const Tensor tilt = -0.41 * cos(2 * pi * time / 8760);
  const Tensor sun =
      relu(sin(y) * sin(tilt) - cos(y) * cos(tilt) * cos(2 * pi * time / 24 + planet.x));
  const Tensor ground = 302 - 45 * square(sin(y - tilt / 2)) - 0.0065 * planet.height;
  const Tensor surface_pressure =
      1e5 * exp(-planet.height / 8000) + 500 * slice(weather(planet), 1, 0, 1);
  const Tensor p = sigma * surface_pressure,
               dp = broadcast_to(surface_pressure / levels, p.shape());
  const Tensor t = maximum(ground * pow(sigma, 0.19), 205) + 2 * weather(planet);
  const Tensor full = saturation(t, p);
  const Tensor q = full * 1.1 * sigmoid(0.8 * weather(planet) + 3 * sigma - 1.7);
  const auto column = [&](const Tensor& rate) { return sum(rate * dp, 1, true) / gravity; };

  const Tensor wetness = where(planet.surface == 1, 1, where(planet.surface == 2, 0.2 + sun, 0.1));
  const Tensor evaporation = 0.008 * wetness * slice(relu(full - q), 1, levels - 1, levels);
  const Tensor mixing = pow(sigma, 8) / column(pow(sigma, 8));
  const Tensor excess = (q - 0.7 * full) * (sigma > 0.3).to(wide) / 21600;
  const Tensor convection = excess * sigmoid(column(excess) / 2e-5) * (column(excess) > 0).to(wide);
  const Tensor condensation = convection + relu(q - 0.95 * full) / 10800;
  const Tensor radiation = (2 * sun * sqrt(q / 0.01) + (200 - t) / 50) / 86400;

  const auto field = [](const char* name, const Tensor& values,
                        const char* units) -> LabelledArray {
    const Tensor stored = values.to(DType::float32);
    if (values.size(1) == 1)
      return {name, squeeze(stored, 1), {"time", "lat", "lon"}, {{"units", units}}};
    return {name, stored, {"time", "level", "lat", "lon"}, {{"units", units}}};
  };
  return {{"time", hours, {"time"}, {{"units", "hours since 2001-01-01"}, {"calendar", "noleap"}}},
          {"level", planet.sigma, {"level"}, {{"units", "1"}, {"positive", "down"}}},
          field("T", t, "K"),
          field("q", q, "kg kg-1"),
          field("dp", dp, "Pa"),
          field("evaporation", evaporation, "kg m-2 s-1"),
          field("heating", radiation + warming_per_water * condensation, "K s-1"),
          field("moistening", evaporation * mixing - condensation, "kg kg-1 s-1"),
          field("rain", column(condensation), "kg m-2 s-1")};
}

void generate(const Arguments& arguments) {
  const std::string& folder = arguments.path(0);
  const Planet planet(arguments.count(2, 16));
  std::filesystem::create_directories(folder);
  const auto write = [&](const std::string& name, std::vector<LabelledArray> variables) {
    variables.push_back({"lat", planet.lat, {"lat"}, {{"units", "degrees_north"}}});
    variables.push_back({"lon", planet.lon, {"lon"}, {{"units", "degrees_east"}}});
    write_netcdf(folder + '/' + name + ".nc", variables);
  };
  write("static", {{"orog", planet.height[0][0], {"lat", "lon"}, {{"units", "m"}}},
                   {"surface",
                    planet.surface[0][0].to(DType::int32),
                    {"lat", "lon"},
                    {{"flag_values", Shape{1, 2, 3}}, {"flag_meanings", "ocean land ice"}}}});
  manual_seed(1);
  for (int year = 0; year < arguments.count(1, 6); ++year) {
    // Every five days, at another hour each time.
    const Tensor steps = arange(times, wide);
    write("year-" + std::to_string(2001 + year),
          simulate(planet, 8760 * year + 120 * steps + mod(7 * steps + 5 * year, 24)));
  }
}

}  // namespace

int main(int argc, char** argv) { return run(generate, argc, argv, "FOLDER [YEARS] [LATITUDES]"); }

! Calls the model of emulator.toml as a climate model would: on chunks of columns, from many threads.
! It then checks that no rain is negative, and that each column conserves its water.
program emulate_columns
  use, intrinsic :: iso_fortran_env, only: real64
  use glia
  implicit none
  integer, parameter :: chunks = 200, width = 16, levels = 20
  type(glia_model) :: physics
  character(1000) :: path
  real(real64) :: least_rain = huge(1d0), most_rain = 0, worst_budget = 0
  integer :: chunk, ocean, status

  call get_command_argument(1, path)
  call physics%load(trim(path), status)
  call require(status)
  call physics%class_number(GLIA_INPUT, "surface", "ocean", ocean, status)
  call require(status)

  !$omp parallel do reduction(min: least_rain) reduction(max: most_rain, worst_budget)
  do chunk = 1, chunks
    call step(chunk, width - mod(chunk, 3), least_rain, most_rain, worst_budget)
  end do

  print "(a, es9.2)", "least rain: ", least_rain
  print "(a, es9.2)", "most rain: ", most_rain
  print "(a, es9.2)", "worst relative error of the water budget: ", worst_budget

contains

  subroutine step(chunk, n, least_rain, most_rain, worst_budget)
    integer, intent(in) :: chunk, n
    real(real64), intent(inout) :: least_rain, most_rain, worst_budget
    real(real64), target, dimension(width, levels) :: t, q, dp, heating, moistening
    real(real64), target, dimension(width) :: evaporation, lat, lon, time, orog, rain
    integer, target :: surface(width)
    real(real64) :: sigma, storage(n)
    integer :: i, k, status

    lat = 120d0 * chunk / chunks - 60
    lon = [(360d0 * i / width, i = 1, width)]
    time = 60000
    orog = 0
    surface = ocean
    evaporation = 3d-5
    dp = 1d5 / levels
    do k = 1, levels
      sigma = (k - 0.5d0) / levels
      t(:, k) = max((302 - 45 * sin(lat / 57.3d0)**2) * sigma**0.19d0, 205d0)
      q(:, k) = (0.3d0 + sigma * lon / 500) * 3.8d-3 / sigma * &
                exp(17.67d0 * (t(:, k) - 273.15d0) / (t(:, k) - 29.65d0))
    end do

    call physics%predict( &
      [glia_bind(t(:n, :), "T", sample_axis=1), glia_bind(q(:n, :), "q", sample_axis=1), &
       glia_bind(dp(:n, :), "dp", sample_axis=1), glia_bind(evaporation(:n), "evaporation"), &
       glia_bind(lat(:n), "lat"), glia_bind(lon(:n), "lon"), glia_bind(time(:n), "time"), &
       glia_bind(orog(:n), "orog"), glia_bind(surface(:n), "surface")], &
      [glia_bind(heating(:n, :), "heating", sample_axis=1), &
       glia_bind(moistening(:n, :), "moistening", sample_axis=1), glia_bind(rain(:n), "rain")], status)
    call require(status)

    storage = sum(moistening(:n, :) * dp(:n, :), dim=2) / 9.81d0
    least_rain = min(least_rain, minval(rain(:n)))
    most_rain = max(most_rain, maxval(rain(:n)))
    worst_budget = max(worst_budget, maxval(abs(storage + rain(:n) - evaporation(:n)) / evaporation(:n)))
  end subroutine

  subroutine require(status)
    integer, intent(in) :: status
    if (status == GLIA_OK) return
    print "(a)", glia_last_error()
    error stop 1
  end subroutine

end program

! A program that is built with -fdefault-integer-8, and uses the default kinds.
program wide_test
  use glia
  implicit none
  type(glia_model) :: model
  real :: x(1, 3), y(1, 3)
  logical :: is_inside(3)
  integer :: status, count

  if (storage_size(status) /= 64) error stop "the integers are not wide"
  x(1, :) = [1.0, 2.0, 3.0]
  call model%create('data.inputs = "x"' // new_line("a") // &
                    'model.layers = [{ type = "linear", out = 1 }]', status)
  if (status == GLIA_OK) call model%train_step(x, 2.0 * x, status)
  if (status == GLIA_OK) call model%count_parameters(count, status)
  x(1, 3) = 9.0
  if (status == GLIA_OK) call model%predict(x, y, status)
  if (status == GLIA_OK) call model%in_range(x, is_inside, status)
  if (status /= GLIA_OK) error stop "a call has failed"
  if (count /= 2) error stop "the count is wrong"
  if (any(is_inside .neqv. [.true., .true., .false.])) error stop "the ranges are wrong"
  if (abs(y(1, 3) - y(1, 2) - 7.0 * (y(1, 2) - y(1, 1))) > 1e-4) error stop "the line is bent"
  call model%free()
end program

! Predicts one sample so many times, through the Fortran module.
subroutine predict_from_fortran(handle, inputs, outputs, calls) bind(c)
  use, intrinsic :: iso_c_binding
  use glia
  implicit none
  type(c_ptr), value :: handle
  real(c_float), intent(in) :: inputs(32, 1)
  real(c_float), intent(inout) :: outputs(32, 1)
  integer(c_int), value :: calls
  type(glia_model) :: model
  integer :: i, status

  model%handle = handle
  do i = 1, calls
    call model%predict(inputs, outputs, status)
    if (status /= GLIA_OK) error stop "the prediction has failed"
  end do
end subroutine

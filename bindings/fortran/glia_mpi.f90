! Training on many ranks, from Fortran. Link with `glia::mpi` too.
module glia_mpi
  use glia
  use glia_c
  implicit none
  private
  public :: glia_set_communicator

  interface
    integer(c_int) function c_set_communicator(model, ranks) &
      bind(c, name="glia_set_fortran_communicator")
      import
      type(c_ptr), value :: model
      integer(c_int), value :: ranks
    end function
  end interface

contains

  ! All ranks of the communicator must call this. With `mpi_f08`, give its `MPI_VAL`.
  subroutine glia_set_communicator(model, communicator, status)
    type(glia_model), intent(in) :: model
    class(*), intent(in) :: communicator
    class(*), intent(out) :: status
    call report(status, c_set_communicator(model%handle, to_int(communicator)))
  end subroutine

end module

! A solver on many ranks learns its own costly closure while it runs, and then uses what it learnt.
!
! It solves u_t = (k u_x)_x + s on a ring. The conductivity k(u, u_x) is the root of an equation. The
! ranks have uneven shares of the cells, and each keeps a reservoir of the cases that it has met.
!
! Usage: mpirun -n 3 learn_closure [STEPS]
program learn_closure
  use, intrinsic :: iso_fortran_env, only: error_unit, real64
  use mpi_f08
  use glia
  use glia_mpi
  implicit none

  integer, parameter :: cells = 120, capacity = 2000
  real(real64), parameter :: pi = acos(-1.0_real64), dx = 1.0_real64/cells, dt = 0.2*dx**2
  character, parameter :: nl = new_line("a")

  type(glia_model) :: model
  integer :: rank, ranks, first, own, steps, step, status, error
  ! Cells 0 and own + 1 are the neighbours'.
  real(real64), allocatable :: u(:), reference(:), k(:, :)
  ! For the face after each cell from 0 on: u and u_x.
  real(real64), allocatable, target :: faces(:, :)
  ! Each case that has been met is equally likely to be here.
  real(real64), target :: kept_faces(2, capacity), kept_k(1, capacity)
  integer :: met = 0, fallbacks = 0

  call MPI_Init(error)
  call set_up()

  do step = 1, steps
    call exact_closure(u)
    call remember()
    call advance(u, step)
    if (step == steps/4) call normalize()
    if (step > steps/4) call learn()
  end do

  reference = u
  do step = steps + 1, 2*steps
    call exact_closure(reference)
    call advance(reference, step)
    call learnt_closure(u)
    call advance(u, step)
  end do

  call report()
  call model%free()
  call MPI_Finalize(error)

contains

  subroutine check()
    if (status == GLIA_OK) return
    write (error_unit, *) glia_last_error()
    call MPI_Abort(MPI_COMM_WORLD, 1, error)
  end subroutine

  subroutine set_up()
    character(20) :: text
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    text = "4000"
    if (command_argument_count() > 0) call get_command_argument(1, text)
    read (text, *, iostat=status) steps
    if (status /= 0 .or. steps < 4 .or. ranks > 10) error stop "give 4 steps or more, and at most 10 ranks"
    first = cells*rank**2/ranks**2
    own = cells*(rank + 1)**2/ranks**2 - first
    allocate (u(0:own + 1), faces(2, 0:own), k(1, 0:own), source=0.0_real64)

    call model%create('[data]'//nl//'inputs = ["u", "slope"]'//nl//'targets = ["k"]'//nl// &
                      '[model]'//nl//'layers = [{ type = "linear", out = 32 }, "tanh",'//nl// &
                      '  { type = "linear", out = 32 }, "tanh", { type = "linear", out = 1 }]'//nl// &
                      '[train]'//nl//'lr = 0.01'//nl//'schedule = "cosine"'//nl//'steps = '//text, status)
    call check()
    call glia_set_communicator(model, MPI_COMM_WORLD%MPI_VAL, status)
    call check()
  end subroutine

  subroutine find_faces(field)
    real(real64), intent(inout) :: field(0:)
    integer :: left, right
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    call MPI_Sendrecv(field(own), 1, MPI_DOUBLE_PRECISION, right, 0, field(0), 1, &
                      MPI_DOUBLE_PRECISION, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Sendrecv(field(1), 1, MPI_DOUBLE_PRECISION, left, 1, field(own + 1), 1, &
                      MPI_DOUBLE_PRECISION, right, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    faces(1, :) = (field(1:) + field(:own))/2
    faces(2, :) = (field(1:) - field(:own))/dx
  end subroutine

  ! The root of k + (k slope / 4)**2 = 1 + sin(u)/2, by Newton's method.
  elemental real(real64) function conductivity(value, slope) result(root)
    real(real64), intent(in) :: value, slope
    integer :: iteration
    root = 1
    do iteration = 1, 20
      root = root - (root + (root*slope/4)**2 - 1 - sin(value)/2)/(1 + root*slope**2/8)
    end do
  end function

  subroutine exact_closure(field)
    real(real64), intent(inout) :: field(0:)
    call find_faces(field)
    k(1, :) = conductivity(faces(1, :), faces(2, :))
  end subroutine

  ! Where the model has seen nothing like a face, the solver falls back on the equation.
  subroutine learnt_closure(field)
    real(real64), intent(inout) :: field(0:)
    logical :: is_known(0:own)
    call find_faces(field)
    call model%predict(faces, k, status)
    call check()
    call model%in_range([glia_bind(faces)], is_known, status)
    call check()
    where (.not. is_known) k(1, :) = conductivity(faces(1, :), faces(2, :))
    fallbacks = fallbacks + count(.not. is_known(1:))
  end subroutine

  subroutine advance(field, number)
    real(real64), intent(inout) :: field(0:)
    integer, intent(in) :: number
    integer :: i
    do i = 1, own
      field(i) = field(i) + dt/dx*(k(1, i)*faces(2, i) - k(1, i - 1)*faces(2, i - 1)) &
                 + dt*200*sin(2*pi*((first + i)*dx - number*dt*50))
    end do
  end subroutine

  subroutine remember()
    integer :: i, place
    do i = 1, own
      met = met + 1
      place = merge(met, random_up_to(met), met <= capacity)
      if (place > capacity) cycle
      kept_faces(:, place) = faces(:, i)
      kept_k(:, place) = k(:, i)
    end do
  end subroutine

  integer function random_up_to(most)
    integer, intent(in) :: most
    real(real64) :: share
    call random_number(share)
    random_up_to = 1 + int(share*most)
  end function

  subroutine normalize()
    call model%fit_normalization([glia_bind(kept_faces(:, :min(met, capacity)))], &
                                 [glia_bind(kept_k(:, :min(met, capacity)))], status)
    call check()
  end subroutine

  ! A rank gives as many samples as it has cells.
  subroutine learn()
    integer :: picks(own), i
    picks = [(random_up_to(min(met, capacity)), i=1, own)]
    call model%train_step(kept_faces(:, picks), kept_k(:, picks), status)
    call check()
  end subroutine

  subroutine report()
    real(real64) :: sums(3)
    sums = [sum((u(1:own) - reference(1:own))**2), sum(reference(1:own)**2), real(fallbacks, real64)]
    call MPI_Allreduce(MPI_IN_PLACE, sums, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    if (rank /= 0) return
    print "(a, es9.2)", "relative error:", sqrt(sums(1)/sums(2))
    print "(a, f7.4)", "share of fallbacks:", sums(3)/steps/cells
  end subroutine

end program

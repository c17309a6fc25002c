! Glia for Fortran 2008. "docs/solvers.md" is the manual.
!
! Arrays are used in place, with the samples along their last axis unless `glia_bind` names another.
! Each routine sets `status` to GLIA_OK, or else `glia_last_error` says what went wrong. Arguments of
! `class(*)` are integers of 32 or 64 bits, so that one compiled module serves programs with either
! as their default.
module glia
  use glia_c
  implicit none
  private
  public :: glia_model, glia_array, glia_variable, glia_bind, glia_last_error, glia_set_thread_count

  integer, parameter, public :: GLIA_OK = 0, GLIA_BAD_INPUT = 1, GLIA_FAILED = 2
  integer, parameter, public :: GLIA_INPUT = 0, GLIA_OUTPUT = 1, GLIA_TARGET = 2

  integer(c_int64_t), parameter :: one = 1
  integer, parameter :: name_length = 256
  ! The kinds of logicals of 32 and 64 bits.
  integer, parameter :: narrow = 4, wide = 8

  ! An array as one of a model's variables, or without a name as all of them.
  type glia_array
    private
    type(c_array) :: place = c_array(c_null_ptr, c_null_ptr, unusable, 0, 0)
    character(name_length, c_char) :: name = c_null_char
    ! As C takes them: the sizes of one sample, and then all strides.
    integer(c_int64_t) :: layout(9) = 0
    integer :: sample_axis = 0
    logical :: names_axis = .false.
  end type

  type glia_variable
    character(:), allocatable :: name
    ! Of one sample, in Fortran's order. A dynamic size is -1.
    integer, allocatable :: shape(:)
  end type

  ! Copies refer to the same model, which lives until one of them is freed.
  type glia_model
    ! A `glia_model*`, for calls into C.
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure :: load, load_from_memory, create, free, save, variables, count_parameters
    procedure :: count_classes, class_name, class_number, tangent, adjoint
    generic :: predict => predict_named, predict32, predict64, predict_one32, predict_one64
    generic :: in_range => in_range_named, in_range32, in_range64
    generic :: in_range => in_range_named_wide, in_range32_wide, in_range64_wide
    generic :: jacobian => jacobian_named, jacobian32, jacobian64
    generic :: fit_normalization => fit_named, fit32, fit64
    generic :: train_step => train_step_named, train_step32, train_step64
    generic :: get_parameters => get_parameters32, get_parameters64
    generic :: set_parameters => set_parameters32, set_parameters64
    procedure, private :: predict_named, predict32, predict64, predict_one32, predict_one64
    procedure, private :: in_range_named, in_range32, in_range64
    procedure, private :: in_range_named_wide, in_range32_wide, in_range64_wide
    procedure, private :: jacobian_named, jacobian32, jacobian64, fit_named, fit32, fit64
    procedure, private :: train_step_named, train_step32, train_step64
    procedure, private :: get_parameters32, get_parameters64, set_parameters32, set_parameters64
  end type

  ! The array must be a target, a pointer, or a section of either without gaps along its first axis.
  ! If it has several axes, it needs its `sample_axis` when it is not contiguous, or when another
  ! array of its call has one that is not last.
  interface glia_bind
    module procedure bind32_1, bind32_2, bind32_3, bind32_4, bind32_5
    module procedure bind64_1, bind64_2, bind64_3, bind64_4, bind64_5
    module procedure bind_indices32_1, bind_indices32_2, bind_indices32_3
    module procedure bind_indices64_1, bind_indices64_2, bind_indices64_3
  end interface

contains

  function glia_last_error() result(message)
    character(:), allocatable :: message
    call copy_text(c_last_error(), message)
  end function

  subroutine glia_set_thread_count(threads, status)
    class(*), intent(in) :: threads
    class(*), intent(out) :: status
    call report(status, c_set_thread_count(to_int(threads)))
  end subroutine

  ! A model that `self` had before stays unless the new one is made.
  subroutine adopt(self, handle)
    class(glia_model), intent(inout) :: self
    type(c_ptr), intent(in) :: handle
    if (.not. c_associated(handle)) return
    call self%free()
    self%handle = handle
  end subroutine

  subroutine load(self, path, status)
    class(glia_model), intent(inout) :: self
    character(*), intent(in) :: path
    class(*), intent(out) :: status
    type(c_ptr) :: handle
    call report(status, c_load(trim(path)//c_null_char, handle))
    call adopt(self, handle)
  end subroutine

  subroutine load_from_memory(self, bytes, status)
    class(glia_model), intent(inout) :: self
    integer(c_int8_t), contiguous, intent(in) :: bytes(:)
    class(*), intent(out) :: status
    type(c_ptr) :: handle
    call report(status, c_load_from_memory(bytes, size(bytes, kind=c_size_t), handle))
    call adopt(self, handle)
  end subroutine

  subroutine create(self, description, status)
    class(glia_model), intent(inout) :: self
    character(*), intent(in) :: description
    class(*), intent(out) :: status
    type(c_ptr) :: handle
    call report(status, c_create(description//c_null_char, handle))
    call adopt(self, handle)
  end subroutine

  subroutine free(self)
    class(glia_model), intent(inout) :: self
    call c_free(self%handle)
    self%handle = c_null_ptr
  end subroutine

  subroutine save(self, path, status)
    class(glia_model), intent(in) :: self
    character(*), intent(in) :: path
    class(*), intent(out) :: status
    call report(status, c_save(self%handle, trim(path)//c_null_char))
  end subroutine

  subroutine variables(self, role, list, status)
    class(glia_model), intent(in) :: self
    class(*), intent(in) :: role
    type(glia_variable), allocatable, intent(out) :: list(:)
    class(*), intent(out) :: status
    type(c_variable) :: found
    integer(c_int64_t), pointer :: sizes(:)
    integer(c_int) :: code, count, i
    code = c_count_variables(self%handle, to_int(role), count)
    call report(status, code)
    if (code /= GLIA_OK) return
    allocate (list(count))
    do i = 1, count
      code = c_describe_variable(self%handle, to_int(role), i - 1_c_int, found)
      call report(status, code)
      if (code /= GLIA_OK) return
      call copy_text(found%name, list(i)%name)
      call c_f_pointer(found%shape, sizes, [found%rank])
      list(i)%shape = int(sizes(found%rank:1:-1))
    end do
  end subroutine

  subroutine count_classes(self, role, variable, count, status)
    class(glia_model), intent(in) :: self
    class(*), intent(in) :: role
    character(*), intent(in) :: variable
    class(*), intent(out) :: count, status
    integer(c_int) :: found
    found = 0
    call report(status, c_count_classes(self%handle, to_int(role), trim(variable)//c_null_char, found))
    call report(count, found)
  end subroutine

  ! Classes count from 0, as in the model's arrays.
  subroutine class_name(self, role, variable, number, name, status)
    class(glia_model), intent(in) :: self
    class(*), intent(in) :: role, number
    character(*), intent(in) :: variable
    character(:), allocatable, intent(out) :: name
    class(*), intent(out) :: status
    type(c_ptr) :: found
    integer(c_int) :: code
    code = c_class_name(self%handle, to_int(role), trim(variable)//c_null_char, to_int(number), found)
    call report(status, code)
    name = ""
    if (code == GLIA_OK) call copy_text(found, name)
  end subroutine

  subroutine class_number(self, role, variable, name, number, status)
    class(glia_model), intent(in) :: self
    class(*), intent(in) :: role
    character(*), intent(in) :: variable, name
    class(*), intent(out) :: number, status
    integer(c_int) :: found
    found = -1
    call report(status, c_class_number(self%handle, to_int(role), trim(variable)//c_null_char, &
                                       trim(name)//c_null_char, found))
    call report(number, found)
  end subroutine

  ! Whether the samples of any of these are not last.
  logical function are_turned(arrays)
    type(glia_array), intent(in) :: arrays(:)
    are_turned = any(arrays%sample_axis > 0 .and. arrays%sample_axis <= arrays%place%rank)
  end function

  ! The results point into `arrays`. `turned` is `are_turned` of all arrays of the call.
  function named(arrays, turned) result(places)
    type(glia_array), target, intent(in) :: arrays(:)
    logical, intent(in) :: turned
    type(c_array) :: places(size(arrays))
    integer :: i
    do i = 1, size(arrays)
      places(i) = place_of(arrays(i), turned)
    end do
  end function

  type(c_array) function place_of(array, turned)
    type(glia_array), target, intent(in) :: array
    logical, intent(in) :: turned
    place_of = array%place
    place_of%name = c_loc(array%name(1:1))
    place_of%shape = c_loc(array%layout)
    ! A square array would otherwise be read in the other order without a word.
    if (turned .and. place_of%rank > 0 .and. .not. array%names_axis) place_of%dtype = mixed_orders
  end function

  subroutine predict_named(self, inputs, outputs, status)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:), outputs(:)
    class(*), intent(out) :: status
    logical :: turned
    turned = any([are_turned(inputs), are_turned(outputs)])
    call report(status, c_predict(self%handle, named(inputs, turned), size(inputs, kind=c_int), &
                                  named(outputs, turned), size(outputs, kind=c_int)))
  end subroutine

  subroutine in_range_named(self, inputs, is_inside, status)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:)
    logical(narrow), intent(out) :: is_inside(:)
    class(*), intent(out) :: status
    integer(c_int32_t), allocatable :: flags(:)
    allocate (flags(size(is_inside)), source=0_c_int32_t)
    call report(status, c_in_range(self%handle, named(inputs, are_turned(inputs)), &
                                   size(inputs, kind=c_int), flags, size(flags, kind=c_int64_t)))
    is_inside = flags /= 0
  end subroutine

  ! Fills an array of (inputs, outputs, samples).
  subroutine jacobian_named(self, inputs, jacobians, status)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:), jacobians
    class(*), intent(out) :: status
    logical :: turned
    turned = any([are_turned(inputs), are_turned([jacobians])])
    call report(status, c_jacobian(self%handle, named(inputs, turned), size(inputs, kind=c_int), &
                                   place_of(jacobians, turned)))
  end subroutine

  subroutine tangent(self, inputs, input_changes, output_changes, status, outputs)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:), input_changes(:), output_changes(:)
    class(*), intent(out) :: status
    type(glia_array), target, intent(in), optional :: outputs(:)
    call report(status, multiply(c_tangent, self, inputs, input_changes, output_changes, outputs))
  end subroutine

  subroutine adjoint(self, inputs, output_gradients, input_gradients, status, outputs)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:), output_gradients(:), input_gradients(:)
    class(*), intent(out) :: status
    type(glia_array), target, intent(in), optional :: outputs(:)
    call report(status, multiply(c_adjoint, self, inputs, output_gradients, input_gradients, outputs))
  end subroutine

  recursive function multiply(by, model, inputs, directions, derivatives, outputs) result(code)
    procedure(c_product) :: by
    class(glia_model), intent(in) :: model
    type(glia_array), target, intent(in) :: inputs(:), directions(:), derivatives(:)
    type(glia_array), target, intent(in), optional :: outputs(:)
    integer(c_int) :: code
    logical :: turned
    if (.not. present(outputs)) then
      code = multiply(by, model, inputs, directions, derivatives, inputs(:0))
      return
    end if
    turned = any([are_turned(inputs), are_turned(directions), are_turned(derivatives), are_turned(outputs)])
    code = by(model%handle, named(inputs, turned), size(inputs, kind=c_int), &
              named(directions, turned), size(directions, kind=c_int), &
              named(derivatives, turned), size(derivatives, kind=c_int), &
              named(outputs, turned), size(outputs, kind=c_int))
  end function

  subroutine fit_named(self, inputs, targets, status)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:), targets(:)
    class(*), intent(out) :: status
    logical :: turned
    turned = any([are_turned(inputs), are_turned(targets)])
    call report(status, c_fit_normalization(self%handle, named(inputs, turned), size(inputs, kind=c_int), &
                                            named(targets, turned), size(targets, kind=c_int)))
  end subroutine

  subroutine train_step_named(self, inputs, targets, status, loss)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:), targets(:)
    class(*), intent(out) :: status
    real(c_double), intent(out), optional :: loss
    real(c_double) :: mean
    logical :: turned
    mean = 0
    turned = any([are_turned(inputs), are_turned(targets)])
    call report(status, c_train_step(self%handle, named(inputs, turned), size(inputs, kind=c_int), &
                                     named(targets, turned), size(targets, kind=c_int), mean))
    if (present(loss)) loss = mean
  end subroutine

  subroutine count_parameters(self, count, status)
    class(glia_model), intent(in) :: self
    integer(c_int64_t), intent(out) :: count
    class(*), intent(out) :: status
    count = 0
    call report(status, c_count_parameters(self%handle, count))
  end subroutine

  ! The rest differ only in kind and rank, over which Fortran 2008 cannot abstract. Matrices
  ! become targets only in an inner routine, as gfortran 15 gives a contiguous target the wrong shape
  ! when the caller passes `transpose(x)`.

  subroutine predict32(self, inputs, outputs, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: inputs(:, :)
    real(c_float), contiguous, intent(inout) :: outputs(:, :)
    class(*), intent(out) :: status
    call in_place(inputs, outputs)
  contains
    subroutine in_place(x, y)
      real(c_float), contiguous, target, intent(in) :: x(:, :)
      real(c_float), contiguous, target, intent(inout) :: y(:, :)
      call report(status, c_predict(self%handle, [place32(x, shape(x, c_int64_t))], 1_c_int, &
                                    [place32(y, shape(y, c_int64_t))], 1_c_int))
    end subroutine
  end subroutine

  subroutine predict_one32(self, inputs, outputs, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, target, intent(in) :: inputs(:)
    real(c_float), contiguous, target, intent(inout) :: outputs(:)
    class(*), intent(out) :: status
    call report(status, c_predict(self%handle, [place32(inputs, [shape(inputs, c_int64_t), one])], 1_c_int, &
                                  [place32(outputs, [shape(outputs, c_int64_t), one])], 1_c_int))
  end subroutine

  subroutine in_range32(self, inputs, is_inside, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: inputs(:, :)
    logical(narrow), intent(out) :: is_inside(:)
    class(*), intent(out) :: status
    call in_place(inputs)
  contains
    subroutine in_place(x)
      real(c_float), contiguous, target, intent(in) :: x(:, :)
      call self%in_range([glia_bind(x)], is_inside, status)
    end subroutine
  end subroutine

  subroutine jacobian32(self, inputs, jacobians, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: inputs(:, :)
    real(c_float), contiguous, intent(inout) :: jacobians(:, :, :)
    class(*), intent(out) :: status
    call in_place(inputs, jacobians)
  contains
    subroutine in_place(x, slopes)
      real(c_float), contiguous, target, intent(in) :: x(:, :)
      real(c_float), contiguous, target, intent(inout) :: slopes(:, :, :)
      call self%jacobian([glia_bind(x)], glia_bind(slopes), status)
    end subroutine
  end subroutine

  subroutine fit32(self, inputs, targets, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: inputs(:, :), targets(:, :)
    class(*), intent(out) :: status
    call in_place(inputs, targets)
  contains
    subroutine in_place(x, y)
      real(c_float), contiguous, target, intent(in) :: x(:, :), y(:, :)
      call self%fit_normalization([glia_bind(x)], [glia_bind(y)], status)
    end subroutine
  end subroutine

  subroutine train_step32(self, inputs, targets, status, loss)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: inputs(:, :), targets(:, :)
    class(*), intent(out) :: status
    real(c_double), intent(out), optional :: loss
    call in_place(inputs, targets)
  contains
    subroutine in_place(x, y)
      real(c_float), contiguous, target, intent(in) :: x(:, :), y(:, :)
      call self%train_step([glia_bind(x)], [glia_bind(y)], status, loss)
    end subroutine
  end subroutine

  subroutine get_parameters32(self, values, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, target, intent(inout) :: values(:)
    class(*), intent(out) :: status
    type(c_array) :: array
    array = place32(values, shape(values, c_int64_t))
    call report(status, c_get_parameters(self%handle, array%data, array%dtype, array%samples))
  end subroutine

  subroutine set_parameters32(self, values, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, target, intent(in) :: values(:)
    class(*), intent(out) :: status
    type(c_array) :: array
    array = place32(values, shape(values, c_int64_t))
    call report(status, c_set_parameters(self%handle, array%data, array%dtype, array%samples))
  end subroutine

  subroutine predict64(self, inputs, outputs, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, intent(in) :: inputs(:, :)
    real(c_double), contiguous, intent(inout) :: outputs(:, :)
    class(*), intent(out) :: status
    call in_place(inputs, outputs)
  contains
    subroutine in_place(x, y)
      real(c_double), contiguous, target, intent(in) :: x(:, :)
      real(c_double), contiguous, target, intent(inout) :: y(:, :)
      call report(status, c_predict(self%handle, [place64(x, shape(x, c_int64_t))], 1_c_int, &
                                    [place64(y, shape(y, c_int64_t))], 1_c_int))
    end subroutine
  end subroutine

  subroutine predict_one64(self, inputs, outputs, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, target, intent(in) :: inputs(:)
    real(c_double), contiguous, target, intent(inout) :: outputs(:)
    class(*), intent(out) :: status
    call report(status, c_predict(self%handle, [place64(inputs, [shape(inputs, c_int64_t), one])], 1_c_int, &
                                  [place64(outputs, [shape(outputs, c_int64_t), one])], 1_c_int))
  end subroutine

  subroutine in_range64(self, inputs, is_inside, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, intent(in) :: inputs(:, :)
    logical(narrow), intent(out) :: is_inside(:)
    class(*), intent(out) :: status
    call in_place(inputs)
  contains
    subroutine in_place(x)
      real(c_double), contiguous, target, intent(in) :: x(:, :)
      call self%in_range([glia_bind(x)], is_inside, status)
    end subroutine
  end subroutine

  subroutine jacobian64(self, inputs, jacobians, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, intent(in) :: inputs(:, :)
    real(c_double), contiguous, intent(inout) :: jacobians(:, :, :)
    class(*), intent(out) :: status
    call in_place(inputs, jacobians)
  contains
    subroutine in_place(x, slopes)
      real(c_double), contiguous, target, intent(in) :: x(:, :)
      real(c_double), contiguous, target, intent(inout) :: slopes(:, :, :)
      call self%jacobian([glia_bind(x)], glia_bind(slopes), status)
    end subroutine
  end subroutine

  subroutine fit64(self, inputs, targets, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, intent(in) :: inputs(:, :), targets(:, :)
    class(*), intent(out) :: status
    call in_place(inputs, targets)
  contains
    subroutine in_place(x, y)
      real(c_double), contiguous, target, intent(in) :: x(:, :), y(:, :)
      call self%fit_normalization([glia_bind(x)], [glia_bind(y)], status)
    end subroutine
  end subroutine

  subroutine train_step64(self, inputs, targets, status, loss)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, intent(in) :: inputs(:, :), targets(:, :)
    class(*), intent(out) :: status
    real(c_double), intent(out), optional :: loss
    call in_place(inputs, targets)
  contains
    subroutine in_place(x, y)
      real(c_double), contiguous, target, intent(in) :: x(:, :), y(:, :)
      call self%train_step([glia_bind(x)], [glia_bind(y)], status, loss)
    end subroutine
  end subroutine

  subroutine get_parameters64(self, values, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, target, intent(inout) :: values(:)
    class(*), intent(out) :: status
    type(c_array) :: array
    array = place64(values, shape(values, c_int64_t))
    call report(status, c_get_parameters(self%handle, array%data, array%dtype, array%samples))
  end subroutine

  subroutine set_parameters64(self, values, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, target, intent(in) :: values(:)
    class(*), intent(out) :: status
    type(c_array) :: array
    array = place64(values, shape(values, c_int64_t))
    call report(status, c_set_parameters(self%handle, array%data, array%dtype, array%samples))
  end subroutine

  ! For logicals of 64 bits. gfortran 12 would misplace a `class(*)` array such as `cells%flag`.

  subroutine in_range_named_wide(self, inputs, is_inside, status)
    class(glia_model), intent(in) :: self
    type(glia_array), target, intent(in) :: inputs(:)
    logical(wide), intent(out) :: is_inside(:)
    class(*), intent(out) :: status
    logical(narrow), allocatable :: flags(:)
    allocate (flags(size(is_inside)))
    call self%in_range(inputs, flags, status)
    is_inside = flags
  end subroutine

  subroutine in_range32_wide(self, inputs, is_inside, status)
    class(glia_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: inputs(:, :)
    logical(wide), intent(out) :: is_inside(:)
    class(*), intent(out) :: status
    logical(narrow), allocatable :: flags(:)
    allocate (flags(size(is_inside)))
    call self%in_range(inputs, flags, status)
    is_inside = flags
  end subroutine

  subroutine in_range64_wide(self, inputs, is_inside, status)
    class(glia_model), intent(in) :: self
    real(c_double), contiguous, intent(in) :: inputs(:, :)
    logical(wide), intent(out) :: is_inside(:)
    class(*), intent(out) :: status
    logical(narrow), allocatable :: flags(:)
    allocate (flags(size(is_inside)))
    call self%in_range(inputs, flags, status)
    is_inside = flags
  end subroutine

  ! C's order of the axes: that of the samples, and then the others from the last to the first.
  integer function axis_in_c(array, axis)
    type(glia_array), intent(in) :: array
    integer, intent(in) :: axis
    axis_in_c = array%place%rank + merge(1, 2, axis < array%sample_axis) - axis
    if (axis == array%sample_axis) axis_in_c = 0
  end function

  ! All but where the elements are.
  type(glia_array) function bound(dtype, sizes, name, sample_axis) result(array)
    integer(c_int), intent(in) :: dtype
    integer(c_int64_t), intent(in) :: sizes(:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    integer :: axis
    if (present(name)) array%name = name(:min(len_trim(name), name_length - 1))//c_null_char
    array%names_axis = present(sample_axis)
    array%sample_axis = size(sizes)
    if (present(sample_axis)) array%sample_axis = to_int(sample_axis)
    array%place%dtype = no_such_axis
    if (array%sample_axis < 1 .or. array%sample_axis > size(sizes)) return
    array%place%dtype = dtype
    array%place%rank = size(sizes, kind=c_int) - 1_c_int
    array%place%samples = sizes(array%sample_axis)
    do axis = 1, size(sizes)
      if (axis /= array%sample_axis) array%layout(axis_in_c(array, axis)) = sizes(axis)
    end do
    array%place%width = product(array%layout(:array%place%rank))
  end function

  logical function has_no_elements(array)
    type(glia_array), intent(in) :: array
    has_no_elements = array%place%samples*array%place%width == 0
  end function

  ! From the addresses on the way from the first element to the last, along one axis after another.
  ! Fortran 2008 tells strides in no other way.
  subroutine locate(array, seems_contiguous, corners)
    type(glia_array), intent(inout) :: array
    logical, intent(in) :: seems_contiguous
    type(c_ptr), intent(in) :: corners(:)
    integer(c_int64_t) :: element, length, bytes, packed
    integer :: axis, at
    logical :: is_packed, has_gaps
    element = merge(4, 8, any(array%place%dtype == [float32, int32]))
    array%place%data = corners(1)
    array%place%dtype = array%place%dtype + strided
    is_packed = .true.
    has_gaps = .false.
    packed = element
    do axis = 1, size(corners) - 1
      at = axis_in_c(array, axis)
      length = array%place%samples
      if (at > 0) length = array%layout(at)
      if (length == 1) cycle
      bytes = (transfer(corners(axis + 1), 0_c_intptr_t) - transfer(corners(axis), 0_c_intptr_t))/(length - 1)
      array%layout(array%place%rank + 1 + at) = bytes/element
      has_gaps = has_gaps .or. mod(bytes, element) /= 0 .or. (axis == 1 .and. abs(bytes) /= element)
      is_packed = is_packed .and. bytes == packed
      packed = packed*length
    end do
    if (has_gaps .or. (seems_contiguous .and. .not. is_packed)) then
      ! It may be `cells%v`, for which gfortran 12 passes the address of the first component.
      array%place%dtype = unusable
    else if (.not. (is_packed .or. array%names_axis .or. array%place%rank == 0)) then
      ! It is as likely to be some columns of (column, level) as some levels of (level, column).
      array%place%dtype = section_without_axis
    end if
  end subroutine

  type(glia_array) function bind32_1(values, name, sample_axis) result(array)
    real(c_float), pointer, intent(in) :: values(:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1))), c_loc(values(z(1)))])
    end associate
  end function

  type(glia_array) function bind32_2(values, name, sample_axis) result(array)
    real(c_float), pointer, intent(in) :: values(:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2))), c_loc(values(z(1), a(2))), &
                   c_loc(values(z(1), z(2)))])
    end associate
  end function

  type(glia_array) function bind32_3(values, name, sample_axis) result(array)
    real(c_float), pointer, intent(in) :: values(:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3))), c_loc(values(z(1), a(2), a(3))), &
                   c_loc(values(z(1), z(2), a(3))), c_loc(values(z(1), z(2), z(3)))])
    end associate
  end function

  type(glia_array) function bind32_4(values, name, sample_axis) result(array)
    real(c_float), pointer, intent(in) :: values(:,:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3), a(4))), &
                   c_loc(values(z(1), a(2), a(3), a(4))), &
                   c_loc(values(z(1), z(2), a(3), a(4))), &
                   c_loc(values(z(1), z(2), z(3), a(4))), &
                   c_loc(values(z(1), z(2), z(3), z(4)))])
    end associate
  end function

  type(glia_array) function bind32_5(values, name, sample_axis) result(array)
    real(c_float), pointer, intent(in) :: values(:,:,:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3), a(4), a(5))), &
                   c_loc(values(z(1), a(2), a(3), a(4), a(5))), &
                   c_loc(values(z(1), z(2), a(3), a(4), a(5))), &
                   c_loc(values(z(1), z(2), z(3), a(4), a(5))), &
                   c_loc(values(z(1), z(2), z(3), z(4), a(5))), &
                   c_loc(values(z(1), z(2), z(3), z(4), z(5)))])
    end associate
  end function

  type(glia_array) function bind64_1(values, name, sample_axis) result(array)
    real(c_double), pointer, intent(in) :: values(:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1))), c_loc(values(z(1)))])
    end associate
  end function

  type(glia_array) function bind64_2(values, name, sample_axis) result(array)
    real(c_double), pointer, intent(in) :: values(:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2))), c_loc(values(z(1), a(2))), &
                   c_loc(values(z(1), z(2)))])
    end associate
  end function

  type(glia_array) function bind64_3(values, name, sample_axis) result(array)
    real(c_double), pointer, intent(in) :: values(:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3))), c_loc(values(z(1), a(2), a(3))), &
                   c_loc(values(z(1), z(2), a(3))), c_loc(values(z(1), z(2), z(3)))])
    end associate
  end function

  type(glia_array) function bind64_4(values, name, sample_axis) result(array)
    real(c_double), pointer, intent(in) :: values(:,:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3), a(4))), &
                   c_loc(values(z(1), a(2), a(3), a(4))), &
                   c_loc(values(z(1), z(2), a(3), a(4))), &
                   c_loc(values(z(1), z(2), z(3), a(4))), &
                   c_loc(values(z(1), z(2), z(3), z(4)))])
    end associate
  end function

  type(glia_array) function bind64_5(values, name, sample_axis) result(array)
    real(c_double), pointer, intent(in) :: values(:,:,:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(float64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3), a(4), a(5))), &
                   c_loc(values(z(1), a(2), a(3), a(4), a(5))), &
                   c_loc(values(z(1), z(2), a(3), a(4), a(5))), &
                   c_loc(values(z(1), z(2), z(3), a(4), a(5))), &
                   c_loc(values(z(1), z(2), z(3), z(4), a(5))), &
                   c_loc(values(z(1), z(2), z(3), z(4), z(5)))])
    end associate
  end function

  type(glia_array) function bind_indices32_1(values, name, sample_axis) result(array)
    integer(c_int32_t), pointer, intent(in) :: values(:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(int32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1))), c_loc(values(z(1)))])
    end associate
  end function

  type(glia_array) function bind_indices32_2(values, name, sample_axis) result(array)
    integer(c_int32_t), pointer, intent(in) :: values(:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(int32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2))), c_loc(values(z(1), a(2))), &
                   c_loc(values(z(1), z(2)))])
    end associate
  end function

  type(glia_array) function bind_indices32_3(values, name, sample_axis) result(array)
    integer(c_int32_t), pointer, intent(in) :: values(:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(int32, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3))), c_loc(values(z(1), a(2), a(3))), &
                   c_loc(values(z(1), z(2), a(3))), c_loc(values(z(1), z(2), z(3)))])
    end associate
  end function

  type(glia_array) function bind_indices64_1(values, name, sample_axis) result(array)
    integer(c_int64_t), pointer, intent(in) :: values(:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(int64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1))), c_loc(values(z(1)))])
    end associate
  end function

  type(glia_array) function bind_indices64_2(values, name, sample_axis) result(array)
    integer(c_int64_t), pointer, intent(in) :: values(:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(int64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2))), c_loc(values(z(1), a(2))), &
                   c_loc(values(z(1), z(2)))])
    end associate
  end function

  type(glia_array) function bind_indices64_3(values, name, sample_axis) result(array)
    integer(c_int64_t), pointer, intent(in) :: values(:,:,:)
    character(*), intent(in), optional :: name
    class(*), intent(in), optional :: sample_axis
    if (associated(values)) array = bound(int64, shape(values, c_int64_t), name, sample_axis)
    if (has_no_elements(array)) return
    associate (a => lbound(values), z => ubound(values))
      call locate(array, is_contiguous(values), &
                  [c_loc(values(a(1), a(2), a(3))), c_loc(values(z(1), a(2), a(3))), &
                   c_loc(values(z(1), z(2), a(3))), c_loc(values(z(1), z(2), z(3)))])
    end associate
  end function

end module

! The plugin interface of plugin.h, for Fortran 2008. A .f90 plugin can `use mcmc_plugin` as it stands; compile this
! file along with yours if you build the .so yourself.
module mcmc_plugin
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: int64
  implicit none
  private :: int64, mcmc_array, to_text

  ! -INFINITY: the log likelihood of an impossible point.
  real(c_double), parameter :: mcmc_impossible = transfer(-4503599627370496_int64, 1.0_c_double)

  type, bind(c) :: mcmc_setup
    integer(c_size_t) :: param_count
    type(c_ptr) :: param_names
    integer(c_size_t) :: derived_count
    type(c_ptr) :: derived_names, folder
    type(c_funptr) :: option, data, fail
  end type

  type, bind(c) :: mcmc_random
    type(c_funptr) :: uniform, normal
  end type

  type, bind(c) :: mcmc_array
    type(c_ptr) :: values
    integer(c_size_t) :: rows, columns
    type(c_ptr) :: levels
  end type

  ! What a plugin may define, each with bind(c) and the name without its ending.
  abstract interface
    real(c_double) function mcmc_loglike_function(state, theta, derived) bind(c)
      import
      type(c_ptr), value :: state
      real(c_double), intent(in) :: theta(*)
      real(c_double), intent(out) :: derived(*)
    end function

    real(c_double) function mcmc_loglike_grad_function(state, theta, derived, gradient) bind(c)
      import
      type(c_ptr), value :: state
      real(c_double), intent(in) :: theta(*)
      real(c_double), intent(out) :: derived(*), gradient(*)
    end function

    real(c_double) function mcmc_propose_function(state, from, to, random) bind(c)
      import
      type(c_ptr), value :: state
      real(c_double), intent(in) :: from(*)
      real(c_double), intent(inout) :: to(*)
      type(mcmc_random), intent(in) :: random
    end function

    integer(c_int) function mcmc_open_function(setup, state) bind(c)
      import
      type(mcmc_setup), intent(in) :: setup
      type(c_ptr), intent(inout) :: state
    end function

    subroutine mcmc_close_subroutine(state) bind(c)
      import
      type(c_ptr), value :: state
    end subroutine
  end interface

  ! The functions that mcmc_setup and mcmc_random point to.
  abstract interface
    type(c_ptr) function mcmc_lookup_function(setup, name) bind(c)
      import
      type(mcmc_setup), intent(in) :: setup
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function mcmc_fail_function(setup, reason) bind(c)
      import
      type(mcmc_setup), intent(in) :: setup
      character(kind=c_char), intent(in) :: reason(*)
    end function

    real(c_double) function mcmc_draw_function(random) bind(c)
      import
      type(mcmc_random), intent(in) :: random
    end function
  end interface

contains

  function to_text(pointer) result(text)
    type(c_ptr), intent(in) :: pointer
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    text = ''
    if (.not. c_associated(pointer)) return
    call c_f_pointer(pointer, letters, [huge(0)])
    do while (letters(len(text) + 1) /= c_null_char)
      text = text // letters(len(text) + 1)
    end do
  end function

  ! The name of theta(index).
  function mcmc_param_name(setup, index) result(text)
    type(mcmc_setup), intent(in) :: setup
    integer, intent(in) :: index
    character(:), allocatable :: text
    type(c_ptr), pointer :: names(:)
    call c_f_pointer(setup%param_names, names, [setup%param_count])
    text = to_text(names(index))
  end function

  ! The folder of the config file.
  function mcmc_folder(setup) result(text)
    type(mcmc_setup), intent(in) :: setup
    character(:), allocatable :: text
    text = to_text(setup%folder)
  end function

  ! The value of one of the section's own keys, or ''.
  function mcmc_option(setup, key) result(text)
    type(mcmc_setup), intent(in) :: setup
    character(*), intent(in) :: key
    character(:), allocatable :: text
    procedure(mcmc_lookup_function), pointer :: lookup
    call c_f_procpointer(setup%option, lookup)
    text = to_text(lookup(setup, trim(key) // c_null_char))
  end function

  ! The values of an entry or column of [data], a matrix row after row; not associated if there is none.
  function mcmc_data(setup, name) result(values)
    type(mcmc_setup), intent(in) :: setup
    character(*), intent(in) :: name
    real(c_double), pointer :: values(:)
    procedure(mcmc_lookup_function), pointer :: lookup
    type(c_ptr) :: found
    type(mcmc_array), pointer :: array
    call c_f_procpointer(setup%data, lookup)
    found = lookup(setup, trim(name) // c_null_char)
    nullify (values)
    if (.not. c_associated(found)) return
    call c_f_pointer(found, array)
    call c_f_pointer(array%values, values, [array%rows * array%columns])
  end function

  ! For `mcmc_open = mcmc_fail(setup, 'why')`.
  integer(c_int) function mcmc_fail(setup, reason)
    type(mcmc_setup), intent(in) :: setup
    character(*), intent(in) :: reason
    procedure(mcmc_fail_function), pointer :: fail
    call c_f_procpointer(setup%fail, fail)
    mcmc_fail = fail(setup, trim(reason) // c_null_char)
  end function

  real(c_double) function mcmc_uniform(random)
    type(mcmc_random), intent(in) :: random
    procedure(mcmc_draw_function), pointer :: draw
    call c_f_procpointer(random%uniform, draw)
    mcmc_uniform = draw(random)
  end function

  real(c_double) function mcmc_normal(random)
    type(mcmc_random), intent(in) :: random
    procedure(mcmc_draw_function), pointer :: draw
    call c_f_procpointer(random%normal, draw)
    mcmc_normal = draw(random)
  end function

end module

! desi.c in Fortran. The distances are DESI DR2's (DESI Collaboration, arXiv:2503.14738), over the sound horizon r_d.
real(c_double) function mcmc_loglike(state, theta, derived) bind(c)
  use mcmc_plugin
  implicit none
  type(c_ptr), value :: state
  real(c_double), intent(in) :: theta(4) ! omega_m, h r_d in Mpc, w0, wa
  real(c_double), intent(out) :: derived(*)

  real(c_double), parameter :: near_z = 0.295d0, near_dv = 7.942d0, near_error = 0.075d0
  real(c_double), parameter :: z(0:6) = [near_z, 0.510d0, 0.706d0, 0.934d0, 1.321d0, 1.484d0, 2.330d0]
  real(c_double), parameter :: dm(6) = [13.588d0, 17.351d0, 21.576d0, 27.601d0, 30.512d0, 38.988d0]
  real(c_double), parameter :: dm_error(6) = [0.167d0, 0.177d0, 0.152d0, 0.318d0, 0.760d0, 0.531d0]
  real(c_double), parameter :: dh(6) = [21.863d0, 19.455d0, 17.641d0, 14.176d0, 12.817d0, 8.632d0]
  real(c_double), parameter :: dh_error(6) = [0.425d0, 0.330d0, 0.193d0, 0.221d0, 0.516d0, 0.101d0]
  real(c_double), parameter :: r(6) = [-0.459d0, -0.404d0, -0.416d0, -0.434d0, -0.500d0, -0.431d0]
  real(c_double) :: comoving(0:6), dv, a(6), b(6)
  integer :: i

  comoving(0) = comoving_step(0d0, near_z)
  do i = 1, 6
    comoving(i) = comoving(i - 1) + comoving_step(z(i - 1), z(i))
  end do
  dv = (near_z * comoving(0)**2 * hubble_distance(near_z))**(1d0 / 3)
  a = (comoving(1:) - dm) / dm_error
  b = (hubble_distance(z(1:)) - dh) / dh_error
  mcmc_loglike = -(((dv - near_dv) / near_error)**2 + sum((a**2 - 2 * r * a * b + b**2) / (1 - r**2))) / 2

contains

  elemental real(c_double) function hubble_distance(x)
    real(c_double), intent(in) :: x
    associate (omega_m => theta(1), h_rd => theta(2), w0 => theta(3), wa => theta(4))
      hubble_distance = 2997.92458d0 / h_rd / sqrt(omega_m * (1 + x)**3 + &
                        (1 - omega_m) * (1 + x)**(3 * (1 + w0 + wa)) * exp(-3 * wa * x / (1 + x)))
    end associate
  end function

  ! Three-point Gauss-Legendre quadrature.
  real(c_double) function comoving_step(from, to)
    real(c_double), intent(in) :: from, to
    real(c_double), parameter :: nodes(3) = [-1, 0, 1] * sqrt(0.6d0), weights(3) = [5, 8, 5] / 9d0
    comoving_step = (to - from) / 2 * sum(weights * hubble_distance((from + to) / 2 + (to - from) / 2 * nodes))
  end function

end function

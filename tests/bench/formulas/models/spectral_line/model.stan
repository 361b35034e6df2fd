data { int N; vector[N] wavelength, flux, error; }
parameters {
  real level, slope;
  real<lower=0> height;
  real<lower=6550, upper=6575> centre;
  real<lower=0> width;
  real<lower=1> nu;
}
model {
  level ~ normal(0, 100);
  slope ~ std_normal();
  height ~ exponential(0.1);
  width ~ lognormal(1, 0.5);
  nu ~ gamma(2, 0.1);
  flux ~ student_t(nu, level + slope * (wavelength - 6500) + height * exp(-0.5 * square((wavelength - centre) / width)), error);
}

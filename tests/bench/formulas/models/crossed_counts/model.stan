data { int N; array[N] int site, year, y; vector[N] effort; }
parameters {
  real a, b;
  real<lower=0> site_sd, year_sd;
  vector[max(site)] site_z;
  vector[max(year)] year_z;
}
model {
  a ~ normal(0, 3);
  [b, site_sd, year_sd] ~ std_normal();
  site_z ~ std_normal();
  year_z ~ std_normal();
  y ~ poisson_log(a + b * effort + (site_sd * site_z)[site] + (year_sd * year_z)[year]);
}

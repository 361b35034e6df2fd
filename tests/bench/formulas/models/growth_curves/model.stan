data { int N; array[N] int subject; vector[N] day, y; }
parameters {
  real mean_start, mean_rate;
  real<lower=0> start_sd, rate_sd, sigma;
  vector[max(subject)] start, rate;
}
model {
  mean_start ~ normal(0, 500);
  mean_rate ~ normal(0, 50);
  start_sd ~ cauchy(0, 25);
  rate_sd ~ cauchy(0, 5);
  sigma ~ exponential(0.1);
  start ~ normal(mean_start, start_sd);
  rate ~ normal(mean_rate, rate_sd);
  y ~ normal(start[subject] + rate[subject] .* day, sigma);
}

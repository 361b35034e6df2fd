data { int N; vector[N] x, y, x_error, y_error; }
parameters { real a, b; real<lower=0> scatter; real mean_x; real<lower=0> sd_x; vector[N] true_x; }
model {
  [a, b, mean_x] ~ normal(0, 10);
  scatter ~ normal(0, 2);
  sd_x ~ normal(0, 5);
  true_x ~ normal(mean_x, sd_x);
  x ~ normal(true_x, x_error);
  y ~ normal(a + b * true_x, sqrt(square(y_error) + square(scatter)));
}

data { int N; array[N] int y; matrix[N, 6] x; }
parameters { real a; vector[6] b; real<lower=0> phi; }
model {
  a ~ normal(0, 5);
  b ~ normal(0, 2);
  phi ~ exponential(0.2);
  y ~ neg_binomial_2_log_glm(x, a, b, phi);
}

data { int N; array[N] int y; matrix[N, 100] x; }
parameters { real a; vector[100] b; }
model {
  a ~ normal(0, 2);
  b ~ std_normal();
  y ~ bernoulli_logit_glm(x, a, b);
}

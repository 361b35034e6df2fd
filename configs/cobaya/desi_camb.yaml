# An ordinary Cobaya input: DESI DR2 baryon acoustic distances with CAMB's background and sound horizon, and a prior on
# the baryon density from nucleosynthesis (DESI Collaboration, arXiv:2503.14738). In this folder:
#   mpirun -n 4 cobaya-run desi_camb.yaml
theory:
  camb:
    extra_args: {num_massive_neutrinos: 1}

likelihood:
  desi_likelihood.Distances:
    python_path: .

params:
  H0:
    prior: {min: 40, max: 100}
    ref: {dist: norm, loc: 68, scale: 3}
    latex: H_0
  ombh2:
    prior: {dist: norm, loc: 0.02218, scale: 0.00055}
    latex: \Omega_b h^2
  omch2:
    prior: {min: 0.01, max: 0.5}
    ref: {dist: norm, loc: 0.12, scale: 0.02}
    latex: \Omega_c h^2
  mnu: 0.06
  omegam:
    latex: \Omega_m
  rdrag:
    latex: r_d
  h_rd:
    derived: "lambda H0, rdrag: H0 / 100 * rdrag"
    latex: h r_d

sampler:
  mcmc_mpi.CobayaSampler:
    seed: 1

output: chains/desi_camb

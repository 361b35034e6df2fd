# Prints "name key values..." for each parameter of the text chains named on the command line.
suppressMessages(library(coda))
files <- commandArgs(TRUE)
chains <- lapply(files[-1], function(file) as.matrix(read.table(file))[, -(1:2)])
names <- readLines(files[1])
for (i in seq_along(names)) {
  draws <- sapply(chains, function(chain) chain[, i])
  list <- mcmc.list(lapply(chains, function(chain) mcmc(chain[, i])))
  show <- function(key, values) cat(names[i], key, sprintf("%.17g", as.numeric(values)), "\n")
  show("rhat", posterior::rhat(draws))
  show("ess_bulk", posterior::ess_bulk(draws))
  show("ess_tail", posterior::ess_tail(draws))
  show("mcse", posterior::mcse_mean(draws))
  factor <- gelman.diag(list, autoburnin = FALSE)$psrf
  show("psrf", factor[1])
  show("psrf_upper", factor[2])
  show("geweke", sapply(list, function(chain) geweke.diag(chain)$z))
  show("raftery_lewis", sapply(list, function(chain) raftery.diag(chain)$resmatrix))
}

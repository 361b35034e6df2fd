# shellcheck shell=bash
# Source this to use what jobs/setup.sh installed without root. It changes nothing if there is no such thing.
# The folder lies outside the checkout, so that an installed mcmc-mpi outlives the checkout.
MCMC_DEPS=${MCMC_DEPS:-${XDG_DATA_HOME:-$HOME/.local/share}/mcmc-mpi}

for mcmc_prefix in "$MCMC_DEPS/debian" "$MCMC_DEPS/conda"; do
    if [[ -d $mcmc_prefix && :$PATH: != *":$mcmc_prefix/bin:"* ]]; then
        export PATH=$mcmc_prefix/bin:$PATH
        export CMAKE_PREFIX_PATH=$mcmc_prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
        export PKG_CONFIG_PATH=$mcmc_prefix/lib/pkgconfig:$mcmc_prefix/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    fi
done
unset mcmc_prefix

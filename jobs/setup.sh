#!/usr/bin/env bash
# Installs whatever is missing to build mcmc-mpi; with --tests also to test it, and with --lint also to lint it.
# As root or with sudo it uses apt. Otherwise it uses conda-forge, in the folder that jobs/env.sh names.
set -euo pipefail
jobs=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=jobs/env.sh
source "$jobs/env.sh"
PATH=$PATH:/usr/sbin:/sbin

has() {
    for program in "$@"; do
        command -v "$program" || return 1
    done
}

has_header() {
    [[ -e $MCMC_DEPS/debian/include/$1 ]] || cc -E -x c - <<<"#include <$1>"
}

has_compiler() {
    cc -x c -o /dev/null - <<<$'#include <stdio.h>\nint main(void) { return 0; }'
}

has_cmake() {
    has cmake && printf '3.18\n%s\n' "$(cmake --version | grep -oE '[0-9]+\.[0-9]+')" | sort -VC
}

has_parallel_hdf5() {
    has h5pcc || has h5pcc.openmpi || has h5pcc.mpich || pkg-config --exists hdf5-openmpi || [[ -d ${HDF5_ROOT:-} ]]
}

has_italic_font() {
    fc-list : family style | grep -E 'Italic|Oblique' | grep -v Mono
}

has_fuzzer() {
    clang -fsanitize=fuzzer,address -x c -o /dev/null - <<<'int LLVMFuzzerTestOneInput(void) { return 0; }'
}

# need KIND DEBIAN_PACKAGES CONDA_PACKAGES PROBE...
# KIND is required, optional (the build or the tests do without), or small (CMake can fetch it).
need() {
    local kind=$1 conda=$3 debian
    read -ra debian <<<"$2"
    shift 3
    "$@" &>/dev/null && return
    from_debian+=("${debian[@]}")
    case $kind in
    required) required+=("${debian[@]}") conda_required+=" $conda" ;;
    optional) optional+=("${debian[@]}") conda_optional+=" $conda" ;;
    small) small+=("${debian[@]}") ;;
    esac
}

find_missing() {
    from_debian=() conda_required='' conda_optional='' required=() optional=() small=()
    need required 'gcc libc6-dev' c-compiler has_compiler
    need required binutils binutils has ar nm
    need required make make has make
    need required cmake cmake has_cmake
    need required pkg-config pkg-config has pkg-config
    need required 'libopenmpi-dev openmpi-bin' openmpi has mpicc mpirun
    need required libhdf5-openmpi-dev 'hdf5=*=mpi_openmpi* zlib' has_parallel_hdf5
    need required libgsl-dev gsl pkg-config --exists 'gsl >= 2.5'
    # conda-forge's GLib brings a Python along, by default one too new for the tests' packages to have wheels.
    need required libglib2.0-dev 'glib python=3.12' pkg-config --exists 'glib-2.0 >= 2.68'
    need required libjansson-dev jansson pkg-config --exists 'jansson >= 2.11'
    need optional libcairo2-dev 'cairo expat freetype zlib xorg-xorgproto' pkg-config --exists cairo-pdf cairo-png
    need optional 'fontconfig fonts-dejavu-core fonts-dejavu-extra' 'fontconfig fonts-conda-forge' has_italic_font
    need small librandom123-dev '' has_header Random123/philox.h
    [[ $purpose ]] || return 0

    need required libcmocka-dev cmocka pkg-config --exists cmocka
    need required 'python3 python3-venv' python=3.12 python3 -c 'import ensurepip, sys; assert sys.version_info >= (3, 10)'
    need required git git has git
    need required g++ cxx-compiler has c++
    need required gfortran fortran-compiler has gfortran
    need optional netcdf-bin libnetcdf has ncdump
    need optional poppler-utils poppler has pdftotext
    need optional 'r-cran-coda r-cran-posterior' 'r-coda r-posterior' Rscript -e 'find.package(c("coda", "posterior"))'
    need optional 'slurmctld slurmd slurm-client' '' has slurmctld slurmd sbatch
    need optional iproute2 '' has ip
    need optional procps '' has ps
    [[ $purpose == --lint ]] || return 0

    need required 'clang libclang-rt-dev' 'clang compiler-rt' has_fuzzer
    need required 'clang-format clang-tidy' clang-tools has clang-format clang-tidy
    need required shellcheck shellcheck has shellcheck
}

may_use_apt() {
    has apt-get >/dev/null || return 1
    ((EUID == 0)) && return
    has sudo >/dev/null || return 1
    sudo -n true 2>/dev/null || { [[ -t 0 && " $(id -nG) " =~ \ (sudo|admin|wheel)\  ]] && sudo -v; }
}

install_with_apt() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    echo "Installing ${from_debian[*]}"
    "${apt[@]}" update || echo "Some package lists are out of date; trying with them" >&2
    "${apt[@]}" install -y --no-install-recommends "${from_debian[@]}" >/dev/null
}

install_with_conda() {
    local conda packages action=create
    read -ra packages <<<"$1"
    ((${#packages[@]})) || return 0
    conda=${MAMBA_EXE:-$(command -v micromamba || command -v mamba || command -v conda)} || return 0
    [[ -d $MCMC_DEPS/conda/conda-meta ]] && action=install
    echo "Installing ${packages[*]} from conda-forge into $MCMC_DEPS/conda"
    "$conda" "$action" --yes --quiet --prefix "$MCMC_DEPS/conda" --override-channels -c conda-forge "${packages[@]}" ||
        echo "conda-forge did not supply these" >&2
}

# These are only headers, so Debian's packages work wherever they are unpacked.
unpack_small_packages() (
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" && mkdir -p lists/partial || exit
    apt=(apt-get -qq -o Dir::State::lists="$scratch/lists" -o Dir::Cache="$scratch")
    echo "Unpacking ${small[*]} into $MCMC_DEPS/debian"
    "${apt[@]}" update &>/dev/null
    "${apt[@]}" download "${small[@]}" || exit
    for package in *.deb; do
        dpkg-deb --extract "$package" . || exit
    done
    mkdir -p "$MCMC_DEPS/debian" && cp -a usr/include "$MCMC_DEPS/debian/"
)

purpose=${1:-}
if (($# > 1)) || [[ ! $purpose =~ ^(|--tests|--lint)$ ]]; then
    echo "usage: jobs/setup.sh [--tests | --lint]" >&2
    exit 2
fi

find_missing
((${#from_debian[@]})) || exit 0
if may_use_apt; then
    install_with_apt
else
    install_with_conda "$conda_required"
    install_with_conda "$conda_optional"
    if ((${#small[@]})) && has apt-get >/dev/null; then
        unpack_small_packages || echo "CMake will fetch their sources instead" >&2
    fi
    # shellcheck source=jobs/env.sh
    source "$jobs/env.sh"
    if [[ -d $MCMC_DEPS ]]; then
        echo "In your own shell, run: source $jobs/env.sh"
    fi
fi

hash -r
find_missing
((${#optional[@]} == 0)) || echo "Going on without ${optional[*]}" >&2
if ((${#required[@]})); then
    echo "Still missing, by their Debian names: ${required[*]}" >&2
    echo "Load modules that provide them, or put micromamba on your PATH and run this again. See docs/install.md." >&2
    exit 1
fi

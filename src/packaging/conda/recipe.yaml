# rattler-build build --recipe src/packaging/conda --channel conda-forge [--variant mpi=mpich]
context:
  version: 0.2.0

package:
  name: mcmc-mpi
  version: ${{ version }}

source:
  path: ../../..

build:
  string: ${{ mpi }}_h${{ hash }}_0
  script:
    content: python -m pip install --no-deps --no-build-isolation .
    env:
      # With no network: FETCHCONTENT_SOURCE_DIR_RANDOM123=/path/to/random123
      SKBUILD_CMAKE_DEFINE: ${{ env.get("SKBUILD_CMAKE_DEFINE", default="") }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - cmake
    - git
    - ninja
    - pkg-config
  host:
    - ${{ mpi }}
    - hdf5 * mpi_${{ mpi }}_*
    - h5py # so that the HDF5 chosen is one that h5py is built for
    - cairo
    - glib
    - gsl
    - jansson
    - pip
    - python
    - scikit-build-core
    # pkg-config looks for these on behalf of cairo and GLib.
    - expat
    - freetype
    - xorg-xorgproto
    - zlib
  run:
    - c-compiler # priors and formulas are compiled when they are first run
    - cloudpickle
    - h5py
    - numpy
    - python

tests:
  - script:
      - mcmc-mpi --version
      - >-
        python -c "import mcmc_mpi;
        assert mcmc_mpi.sample(lambda a: -a * a, {'a': 'normal(0, 1)'}, ranks=2).converged"

about:
  summary: Bayesian sampler for HPC clusters
  license: GPL-3.0-or-later
  license_file: LICENSE

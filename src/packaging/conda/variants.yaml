mpi: [openmpi, mpich]
python: ["3.12"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]

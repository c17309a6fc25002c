# All that Glia needs, without root: `conda env create -f environment.yml`, then as the README says.
# On a cluster, take out openmpi and load the site's own MPI.
name: glia
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - fortran-compiler
  - cmake >=3.25
  - ninja
  - pkg-config
  - cli11
  - dlpack
  - eigen
  - fmt
  - libhwloc
  - libhwy
  - libzip
  - nlohmann_json
  - sleef
  - tomlplusplus
  - xbyak  # only for x86-64
  - xxhash
  - zlib
  # For the optional parts, and the tests.
  - openmpi
  - hdf5
  - libnetcdf
  - libonnx
  - libprotobuf
  - gtest
  # For `pip install .`.
  - python >=3.10
  - pip

# Set-up and build in one step, for Debian and Ubuntu. Elsewhere, install the libraries and use
# CMake directly.

PACKAGES := g++ gfortran cmake ninja-build pkg-config libhwy-dev libsleef-dev \
            libfmt-dev nlohmann-json3-dev zlib1g-dev libzip-dev libtomlplusplus-dev \
            libcli11-dev libxxhash-dev libdlpack-dev libonnx-dev libonnx-testdata libprotobuf-dev \
            libhdf5-dev libnetcdf-dev libopenmpi-dev openmpi-bin libgtest-dev \
            libeigen3-dev libhwloc-dev $(if $(filter x86_64,$(shell uname -m)),libxbyak-dev)
PRESET := release
CMAKE_FLAGS :=

.PHONY: build configure run test clean

# The library and the command.
build: configure
	cmake --build --preset $(PRESET) --target glia_command

configure:
	@tools/install-packages $(PACKAGES)
	cmake --preset $(PRESET) $(CMAKE_FLAGS)

# Trains the Fashion-MNIST example, into a new folder each time.
run: build
	@tools/install-packages dataset-fashion-mnist
	build/$(PRESET)/bin/glia train examples/fashion_mnist.toml \
	  --out runs/fashion_mnist-$$(date +%Y%m%d-%H%M%S)

test: configure
	cmake --build --preset $(PRESET)
	ctest --preset $(PRESET) --no-tests=error

clean:
	rm -rf build

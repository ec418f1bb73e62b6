# These need an MPI library. On Debian: apt-get install openmpi-bin

.PHONY: pyfr-demo

# PYFR_DEMO_OPTIONS="--time 1" stops early; "--ranks 2" uses mpiexec.
pyfr-demo: build $(VENV)/group-pyfr
	$(PYTHON) examples/pyfr_vortex.py $(PYFR_DEMO_OPTIONS)

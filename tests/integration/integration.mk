# These need an MPI library. On Debian: apt-get install openmpi-bin

.PHONY: test-pyfr

# PYTEST_OPTIONS=--long adds a whole period of the vortex, and more of PyFR's features.
test-pyfr: build $(VENV)/group-test $(VENV)/group-pyfr
	$(PYTHON) -m pytest -q tests/integration $(PYTEST_OPTIONS)

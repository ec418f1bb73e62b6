.PHONY: conformance conformance-quick

conformance: build
	$(PYTHON) -m conformance

conformance-quick: build
	$(PYTHON) -m conformance --quick

# `make notebooks` runs each notebook, and leaves a copy with its outputs in build/notebooks.

.PHONY: notebooks

notebooks: build $(VENV)/group-notebooks
	$(PYTHON) -m nbconvert --log-level WARN --execute --to notebook --output-dir build/notebooks \
		notebooks/*.ipynb

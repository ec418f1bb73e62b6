# `make sanitize` runs the tests on a copy of the package that is built with ASan and UBSan.

SANITIZE_BUILD := build/sanitize
SANITIZE_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# Faults in kernels are ours to handle. Leaks are checked by the plugin, since a worker's exit status
# goes unseen. Stacks of two frames let the suppressions excuse
# what Python itself allocates, without excusing all that runs under it.
SANITIZE_ENVIRONMENT = LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0:use_sigaltstack=0:allocator_may_return_null=1:leak_check_at_exit=0:malloc_context_size=2:intercept_tls_get_addr=0 \
	LSAN_OPTIONS=suppressions=$(CURDIR)/tests/sanitize/leaks.txt:print_suppressions=0 \
	PYTHONMALLOC=malloc PYTHONSAFEPATH=1 PYTHONPATH=$(CURDIR)/$(SANITIZE_BUILD)/lib:$(CURDIR)

.PHONY: sanitize

sanitize: build $(VENV)/group-test
	CC=gcc CFLAGS="$(SANITIZE_FLAGS) -g1" LDFLAGS="$(SANITIZE_FLAGS)" $(PYTHON) setup.py --quiet build \
		--build-lib $(SANITIZE_BUILD)/lib --build-temp $(SANITIZE_BUILD)/objects
	$(SANITIZE_ENVIRONMENT) $(PYTEST) -p tests.sanitize.plugin --capture=sys --mtl-device cpu \
		-m "not measures_process" $(TESTS)

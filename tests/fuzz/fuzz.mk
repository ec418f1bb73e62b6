# `make fuzz` runs libFuzzer on the MSL front end and the pointwise grammar, side by side. Needs clang.

FUZZ_BUILD := build/fuzz
FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 0 # 0 picks one
FUZZ_CFLAGS := -std=gnu11 -D_GNU_SOURCE -O1 -g1 -Icsrc -Imtlcompute/include \
	-fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ_BUILD)/%.o,$(filter-out csrc/python/%,$(shell find csrc -name '*.c')))

.PHONY: fuzz
.SECONDARY: $(FUZZ_OBJECTS)

fuzz:
	@$(MAKE) -s -j$(JOBS) fuzz-msl fuzz-pointwise

fuzz-%: $(FUZZ_BUILD)/tests/fuzz/%.o $(FUZZ_OBJECTS)
	clang $(FUZZ_CFLAGS) -fsanitize=fuzzer $^ -ldl -lm -lpthread -o $(FUZZ_BUILD)/$*
	mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/$* -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=4096 \
		-verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/corpus/$* tests/fuzz/seeds/$*

$(FUZZ_BUILD)/%.o: %.c
	@mkdir -p $(@D)
	@clang $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

-include $(FUZZ_OBJECTS:.o=.d)

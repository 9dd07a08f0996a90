# `make test` installs what it lacks, builds, and runs every suite, both plain and sanitized.
# Other files here add to these three lists.
TEST_PROGRAMS += all fixtures $(UNIT_TESTS) # built before any suite runs
TEST_SUITES += unit sim                     # targets to run in both builds
TEST_ONCE +=                                # targets to run in the plain build alone

PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
# A make of its own reads the makefiles anew, so it sees packages that were only just installed.
SUBMAKE_FLAGS = --no-print-directory --output-sync=target $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
SANITIZED = BUILD=$(BUILD)/asan SANITIZE=address,undefined

# The end-to-end tests mostly wait, so more of them run at once than there are cores.
E2E_JOBS ?= $(shell echo $$(($(JOBS) < 6 ? $(JOBS) + 3 : 8)))
PYTEST = $(PYTHON) -m pytest -q -n $(E2E_JOBS) tests/e2e $(if $(ONLY),-k '$(ONLY)')

# The longest first.
RUNS = sanitized/$(if $(filter 0,$(shell id -u)),e2e-unprivileged,e2e) plain/e2e \
       $(addprefix plain/,$(TEST_ONCE) $(TEST_SUITES)) $(addprefix sanitized/,$(TEST_SUITES))

.PHONY: test test-programs e2e e2e-unprivileged build-plain build-sanitized

test:
	@tools/deps test
	@echo "Building, plain and under ASan and UBSan."
	@$(MAKE) $(SUBMAKE_FLAGS) --silent build-plain build-sanitized
	@echo "Testing. Each suite's output goes to $(BUILD)/test-logs/."
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going $(addprefix run-,$(RUNS))
	@echo "All tests passed."

build-plain:
	@$(MAKE) test-programs
build-sanitized:
	@$(MAKE) $(SANITIZED) test-programs

# $(call run_suite,VARIABLES): makes the target $*, and shows all of its output only if it fails.
define run_suite
@mkdir -p $(BUILD)/test-logs; log=$(BUILD)/test-logs/$(subst /,-,$(@:run-%=%)); \
	began=$$(date +%s); \
	$(MAKE) $(1) $* >$$log 2>&1 || { cat $$log; echo "FAILED  $(@:run-%=%)"; exit 1; }; \
	echo "passed  $(@:run-%=%), $$(($$(date +%s) - began)) s"; \
	sed -n 's/^\([0-9]* passed.*\) in .*/        \1/p' $$log
endef
run-plain/%:
	+$(call run_suite,)
run-sanitized/%:
	+$(call run_suite,$(SANITIZED))

# `make e2e ONLY=words` runs the tests whose names match, as pytest's -k does.
# LATE=keeper, workers or logs delays that part, to show up races; see tests/fixtures/preload/late.c.
e2e: test-programs
	COPPICE_BUILD=$(BUILD) $(PYTEST)

# Root runs only those that nobody had to skip. pytest exits 5 when it has selected none.
e2e-unprivileged: test-programs
	tests/unprivileged $(BUILD) $(PYTEST)
	COPPICE_BUILD=$(BUILD) $(PYTEST) -n 0 -m needs_root || [ $$? = 5 ]

# Expanded late, to take in what files that are included after this one add.
.SECONDEXPANSION:
test-programs: $$(TEST_PROGRAMS)

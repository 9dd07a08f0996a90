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
E2E_JOBS ?= $(shell echo $$(($(JOBS) < 6 ? $(JOBS) + 2 : 8)))
PYTEST = $(PYTHON) -m pytest -q -n $(E2E_JOBS) tests/e2e $(if $(ONLY),-k '$(ONLY)')

.PHONY: test test-programs e2e e2e-unprivileged
.PHONY: build-plain build-sanitized run-plain run-sanitized

test:
	@tools/deps test
	@$(MAKE) $(SUBMAKE_FLAGS) --silent build-plain build-sanitized
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going run-plain run-sanitized
	@echo "All tests passed."

build-plain:
	@$(MAKE) test-programs
build-sanitized:
	@$(MAKE) $(SANITIZED) test-programs
run-plain:
	@$(MAKE) e2e $(TEST_SUITES) $(TEST_ONCE)
run-sanitized:
	@$(MAKE) $(SANITIZED) $(if $(filter 0,$(shell id -u)),e2e-unprivileged,e2e) $(TEST_SUITES)

# `make e2e ONLY=words` runs the tests whose names match, as pytest's -k does.
e2e: test-programs
	COPPICE_BUILD=$(BUILD) $(PYTEST)

# Root runs only those that nobody had to skip. pytest exits 5 when it has selected none.
e2e-unprivileged: test-programs
	tools/unprivileged $(BUILD) $(PYTEST)
	COPPICE_BUILD=$(BUILD) $(PYTEST) -n 0 -m needs_root || [ $$? = 5 ]

# Expanded late, to take in what files that are included after this one add.
.SECONDEXPANSION:
test-programs: $$(TEST_PROGRAMS)

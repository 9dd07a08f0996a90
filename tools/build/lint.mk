# `make lint` installs the linters if need be and runs them all. Other files add to TIDY_FLAGS.
SOURCE_DIRS := $(wildcard supervisor workers tools tests etc .ci)
sources = $(sort $(shell find $(1) -type f -name '$(2)'))

TIDY_FLAGS += $(PROJECT_FLAGS) -Itests
TIDY_STAMPS := $(patsubst %,$(BUILD)/obj/tidy/%.ok,$(call sources,$(SOURCE_DIRS),*.c))
SHELL_SCRIPTS = $(shell grep -rlIE '^.!/(usr/)?bin/(env )?(ba)?sh$$' $(SOURCE_DIRS) \
                        --exclude='*.py' --exclude='*.c')
TYPED_PYTHON = $(call sources,$(filter-out tests,$(SOURCE_DIRS)),*.py) tools/build/check-layers

.PHONY: lint lint-format lint-tidy lint-shell lint-python lint-layers
lint:
	@tools/deps lint
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going lint-format lint-layers lint-shell lint-python lint-tidy
	@echo "The linters found nothing."

lint-format:
	@clang-format --dry-run --Werror $(call sources,$(SOURCE_DIRS),*.[ch])

lint-layers:
	@$(PYTHON) tools/build/check-layers

lint-shell:
	@shellcheck $(SHELL_SCRIPTS)

lint-python:
	@$(PYTHON) -m mypy --strict --no-error-summary --cache-dir=$(BUILD)/obj/mypy $(TYPED_PYTHON)

lint-tidy: $(TIDY_STAMPS)

# A stamp says that the file, and the headers that it includes, passed as they are.
$(BUILD)/obj/tidy/%.ok: % .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@touch $@

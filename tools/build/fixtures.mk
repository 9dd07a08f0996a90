# Each tests/fixtures/NAME.c is a program that needs only libc, on the PATH of end-to-end tests.
# They start thousands of times, so they are never sanitized.
FIXTURES := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fixtures/*.c))
PRELOADS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/fixtures/preload/*.c))

$(FIXTURES): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) $< -o $@

$(PRELOADS): $(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) -shared -fPIC $< -o $@

.PHONY: fixtures
fixtures: $(FIXTURES) $(PRELOADS)

# Each tests/fixtures/NAME.c is a program that needs only libc, on the PATH of end-to-end tests.
# They start thousands of times, so they are never sanitized.
FIXTURES := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fixtures/*.c))

$(FIXTURES): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CFLAGS) $< -o $@

.PHONY: fixtures
fixtures: $(FIXTURES)

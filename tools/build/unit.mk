# Each tests/unit/test_NAME.c is a cmocka program; tests/support/ is linked into all of them.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
TEST_SUPPORT := $(BUILD)/obj/libsupport.a

$(BUILD)/obj/tests/%.o: WARNINGS := -Wall -Wextra -Itests

$(TEST_SUPPORT): $(call objects,tests/support)
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/unit/test_%.o $(TEST_SUPPORT) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka $(INTERNAL_LIBS) -lm -o $@

.PHONY: unit
unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

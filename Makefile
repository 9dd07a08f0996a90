# `make` builds into build/ and installs nothing. Each file in tools/make/ adds its own targets.
VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Werror
PROJECT_FLAGS := -std=c11 -D_GNU_SOURCE -DCOPPICE_VERSION='"$(VERSION)"' -Isupervisor -Itools
# SANITIZE=address,undefined or SANITIZE=thread; give such a build its own BUILD.
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
                                   -fno-omit-frame-pointer)

COMPILE = $(CC) $(PROJECT_FLAGS) $(WARNINGS) $(SANITIZE_FLAGS) -ffunction-sections \
          -fdata-sections $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZE_FLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed,--gc-sections

# $(call objects,DIR...): the object of every C file in those directories.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))

# Everything but main(), so that each program and test links only what it uses.
LAYERS := base wire spec spec/import core route os daemon daemon/*
INTERNAL := $(BUILD)/obj/libinternal.a
INTERNAL_LIBS := -luv -linih -ljansson -pthread

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
all:

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(INTERNAL): $(call objects,$(addprefix supervisor/,$(LAYERS)))
	@rm -f $@
	$(AR) qcs $@ $^

include $(sort $(wildcard tools/make/*.mk))

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

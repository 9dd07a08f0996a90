# `make` builds into build/ and installs nothing. Each file in tools/build/ adds its own targets.
VERSION := 0.2.0
BUILD ?= build

CFLAGS ?= -O2 -g
# CI sets WERROR=1. Elsewhere, a warning that a newer compiler has learnt must not stop the build.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
            $(if $(WERROR),-Werror)
PROJECT_FLAGS := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DCOPPICE_VERSION='"$(VERSION)"' \
                 -Isupervisor -Itools
# SANITIZE=address,undefined or SANITIZE=thread; give such a build its own BUILD.
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
                                   -fno-omit-frame-pointer)

# Fortified calls need the optimizer and hide from sanitizers. A level that is set already stays.
PREDEFINED := $(shell $(CC) $(CPPFLAGS) $(CFLAGS) -dM -E -x c /dev/null | cut -d' ' -f2)
FORTIFY := $(if $(SANITIZE)$(filter _FORTIFY_SOURCE,$(PREDEFINED)),, \
                $(if $(filter __OPTIMIZE__,$(PREDEFINED)),-D_FORTIFY_SOURCE=2))
HARDENING_CFLAGS ?= $(strip $(FORTIFY) -fPIE -fstack-protector-strong -fstack-clash-protection \
                            $(if $(filter __x86_64__,$(PREDEFINED)),-fcf-protection))
HARDENING_LDFLAGS ?= -pie -Wl,-z,relro,-z,now,-z,noexecstack

COMPILE = $(CC) $(PROJECT_FLAGS) $(WARNINGS) $(SANITIZE_FLAGS) $(HARDENING_CFLAGS) \
          -ffile-prefix-map='$(CURDIR)'=. -ffunction-sections -fdata-sections \
          $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZE_FLAGS) $(HARDENING_LDFLAGS) $(CFLAGS) $(LDFLAGS) \
       -Wl,--as-needed,--gc-sections

# What needs one of these is left out if it is missing, or if told so, as by `make HAVE_NATS=`.
LOWDOWN ?= lowdown
has_header = $(shell $(CC) $(CPPFLAGS) -E -include $(1) -x c /dev/null >/dev/null 2>&1 && echo yes)
HAVE_SQLITE := yes
HAVE_NCURSES := $(call has_header,curses.h)
HAVE_MICROHTTPD := $(call has_header,microhttpd.h)
HAVE_NATS := $(call has_header,nats/nats.h)
HAVE_LOWDOWN := $(if $(shell command -v $(LOWDOWN)),yes)

# $(call objects,DIR...): the object of every C file in those directories.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))

# Everything but main(), so that each program and test links only what it uses.
LAYERS := base wire spec spec/import core route os keeper front daemon daemon/*
INTERNAL := $(BUILD)/obj/libinternal.a
INTERNAL_LIBS := -luv -linih -ljansson -ldl -pthread

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

# $(call left_out,NAME,PART,PACKAGE)
left_out = $(if $(HAVE_$(1)),,@echo "Built without $(2), which needs $(3).")
all:
	$(call left_out,NCURSES,coppicectl top,libncurses-dev)
	$(call left_out,MICROHTTPD,coppice-web and coppice-rpc,libmicrohttpd-dev)
	$(call left_out,STAND_INS,supervisord and supervisorctl,libhttp-parser-dev and libedit-dev)
	$(call left_out,NATS,coppice-nats,libnats-dev)
	$(call left_out,LOWDOWN,man pages,lowdown)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(INTERNAL): $(call objects,$(addprefix supervisor/,$(LAYERS)))
	@rm -f $@
	$(AR) qcs $@ $^

include $(sort $(wildcard tools/build/*.mk))

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -type f -name '*.d' 2>/dev/null)

# `make test-portable` builds with musl, with glibc 2.28 and for aarch64, and tests the daemon of
# each. ROWS chooses among them. Their libraries are unpacked under $(PORTABLE), not installed.
PORTABLE := $(BUILD)/portable
HAVE_MICROMAMBA = $(shell command -v micromamba)
ROWS ?= musl $(if $(HAVE_MICROMAMBA),glibc) aarch64

.PHONY: test-portable
test-portable:
	@tools/deps test portable
	$(if $(HAVE_MICROMAMBA),,@echo "Skipping glibc 2.28, which needs micromamba.")
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures portable-time64 $(ROWS:%=portable-build/%)
	@for row in $(ROWS); do $(MAKE) --no-print-directory portable-test/$$row || exit; done

$(PORTABLE)/%/root/ready: tests/portable/make-root $(wildcard tests/portable/*.c)
	tests/portable/make-root $* $(abspath $(@D))
	@touch $@

ROW_ROOT = $(abspath $(PORTABLE)/$*/root)
# The other libraries' headers are the same everywhere, so this machine's serve.
ROW_CPPFLAGS = -idirafter $(ROW_ROOT)/include
ROW_musl = CC=musl-gcc LDFLAGS='-L$(ROW_ROOT)/lib $(ROW_ROOT)/extra.o'
ROW_glibc = CC='cc --sysroot=$(ROW_ROOT)/sysroot -B$(ROW_ROOT)/sysroot/usr/lib64' \
            LDFLAGS='-L$(ROW_ROOT)/sysroot/usr/lib64 -L$(ROW_ROOT)/lib -Wl,-rpath,$(ROW_ROOT)/lib'
# With qemu's -L instead, "/" would lead to the cross compiler's files.
CROSS_LIB := /usr/aarch64-linux-gnu/lib
ROW_aarch64 = CC=aarch64-linux-gnu-gcc LDFLAGS='-L$(ROW_ROOT)/lib $(ROW_ROOT)/extra.o \
              -Wl,--disable-new-dtags,-rpath,$(ROW_ROOT)/lib:$(CROSS_LIB) \
              -Wl,--dynamic-linker=$(CROSS_LIB)/ld-linux-aarch64.so.1'

# The daemon and coppicectl are linked. The rest needs libraries that these roots lack.
ROW_PROGRAMS = coppice $(if $(filter aarch64,$*),,coppicectl)
ROW_OBJECTS = $(if $(filter aarch64,$*),, \
                   $(call objects,workers/lib workers/lib/state tools/web tools/supervisord \
                                  tools/supervisord/*))
portable-build/%: $(PORTABLE)/%/root/ready
	@$(MAKE) BUILD=$(PORTABLE)/$* CFLAGS=-O0 CPPFLAGS='$(ROW_CPPFLAGS)' HAVE_NCURSES= $(ROW_$*) \
	    $(addprefix $(PORTABLE)/$*/,$(ROW_PROGRAMS) $(ROW_OBJECTS:$(BUILD)/%=%))

# The raw system calls that take a time, on a 32-bit system with a 64-bit time_t.
.PHONY: portable-time64
portable-time64:
	@mkdir -p $(PORTABLE)
	i686-linux-gnu-gcc $(PROJECT_FLAGS) -D_TIME_BITS=64 -static -ffunction-sections -Wl,--gc-sections \
	    tests/portable/time64.c supervisor/keeper/main_process.c supervisor/os/proc.c \
	    workers/lib/state/bell.c -o $(PORTABLE)/time64
	$(PORTABLE)/time64

portable-test/%:
	@PYTHON=$(PYTHON) tests/portable/run $* $(abspath $(BUILD)) -n $(E2E_JOBS) \
	    $(if $(ONLY),-k '$(ONLY)')

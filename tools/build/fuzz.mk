# `make fuzz` runs libFuzzer on each tests/fuzz/fuzz_NAME.c, as in
#     make fuzz FUZZ_TARGETS='native control' FUZZ_SECONDS=60 FUZZ_JOBS=2
# `make fuzz-replay`, which is part of `make test`, gives the same code its seeds and nothing else.
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_NAMES := $(filter-out $(if $(HAVE_NATS),,bridge),$(FUZZ_NAMES))
FUZZ_TARGETS ?= $(FUZZ_NAMES)
FUZZ_SECONDS ?= 600
FUZZ_JOBS ?= $(JOBS)
FUZZ_CC ?= clang

FUZZ_REPLAYS := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/replay_%)
TEST_PROGRAMS += $(FUZZ_REPLAYS)
TEST_SUITES += fuzz-replay

# It comes before $(INTERNAL), so that its puppets take the launcher's place.
FUZZ_SUPPORT := $(BUILD)/obj/libfuzz.a
$(FUZZ_SUPPORT): $(filter-out $(BUILD)/obj/tests/fuzz/fuzz_%,$(call objects,tests/fuzz)) \
                 $(BUILD)/obj/tools/web/gate.o $(BUILD)/obj/tools/web/address.o
	@rm -f $@
	$(AR) qcs $@ $(filter-out %/replay.o,$^)

# tests/fuzz/sandbox.c defines the first of these. Nothing defines the second, so a target that
# could start or signal a process does not link. Sanitizers keep unreachable code in, so under
# them such a call links, and aborts.
FUZZ_CONFINED := open64 access stat64 realpath glob64 getpwnam getpwuid
FUZZ_FORBIDDEN := kill killpg fork vfork clone execve posix_spawn proc_signal
FUZZ_TRAPS := $(FUZZ_FORBIDDEN:%=-Wl,--defsym=__wrap_%=sandbox_forbid)
FUZZ_LIBS := $(FUZZ_CONFINED:%=-Wl,--wrap=%) $(FUZZ_FORBIDDEN:%=-Wl,--wrap=%) \
             -Wl,--undefined=sandbox_path $(if $(SANITIZE),$(FUZZ_TRAPS)) $(INTERNAL_LIBS)

# What some targets need from outside the daemon.
fuzz_programs = $(BUILD)/tests/fuzz/replay_$(1) $(BUILD)/fuzz_$(1)
$(call fuzz_programs,channel): $(call objects,workers/lib)
$(call fuzz_programs,xmlrpc): $(addprefix $(BUILD)/obj/tools/supervisord/,xmlrpc.o faults.o)
$(call fuzz_programs,xmlrpc): FUZZ_LIBS += -lexpat
$(call fuzz_programs,listener): $(BUILD)/obj/tools/supervisord/server/dialogue.o
$(call fuzz_programs,bridge): $(addprefix $(BUILD)/obj/tools/nats/,jobs.o intake.o record.o)
$(call fuzz_programs,bridge): FUZZ_LIBS += -lnats

$(BUILD)/tests/fuzz/replay_%: $(BUILD)/obj/tests/fuzz/replay.o $(BUILD)/obj/tests/fuzz/fuzz_%.o \
                              $(FUZZ_SUPPORT) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(filter %.a,$^) $(FUZZ_LIBS) -o $@

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(FUZZ_SUPPORT) $(INTERNAL)
	$(LINK) -fsanitize=fuzzer $(filter %.o,$^) $(filter %.a,$^) $(FUZZ_LIBS) -o $@

.PHONY: fuzz fuzz-replay
fuzz-replay: $(FUZZ_REPLAYS)
	@set -e; for name in $(FUZZ_NAMES); do \
	    $(BUILD)/tests/fuzz/replay_$$name tests/fuzz/seeds/$$name/*; done

fuzz:
	@tools/deps fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) --silent BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='-O1 -g' \
	    SANITIZE=fuzzer-no-link,address,undefined $(FUZZ_TARGETS:%=$(BUILD)/fuzz/fuzz_%)
	@echo "Fuzzing for $(FUZZ_SECONDS) s each, $(FUZZ_JOBS) at once. Logs go to $(BUILD)/fuzz/."
	@printf '%s\n' $(FUZZ_TARGETS) | \
	    xargs -P $(FUZZ_JOBS) -I NAME tests/fuzz/run $(BUILD)/fuzz NAME $(FUZZ_SECONDS)

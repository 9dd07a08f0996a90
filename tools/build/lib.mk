# libcoppice, its examples and its tests. Both libraries export coppice_* and nothing else.
SONAME := libcoppice.so.$(firstword $(subst ., ,$(VERSION)))
LIBRARY := $(BUILD)/libcoppice.a
LIBRARY_LIBS := -lsqlite3 -pthread
LIBRARY_EXAMPLES := $(addprefix $(BUILD)/examples/,ask counter echo file_cache invoker itchy scratchy)

all: $(if $(HAVE_SQLITE),$(LIBRARY) $(BUILD)/libcoppice.so $(BUILD)/coppice.h $(LIBRARY_EXAMPLES))

# Packing a pointer and a size into one vector move stalls the next load, and doubles a direct call.
# And objcopy cannot hide the symbols of link-time code.
PIC_FLAGS := -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-tree-slp-vectorize -fno-lto
pic_objects = $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/pic/%,$(call objects,$(1)))

$(BUILD)/obj/pic/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(PIC_FLAGS) -c $< -o $@

$(BUILD)/obj/pic/libshared.a: $(call pic_objects,supervisor/base supervisor/wire)
	@rm -f $@
	$(AR) qcs $@ $^

# One object, with what it needs of base/ and wire/, so that all other symbols can be made local.
$(BUILD)/obj/pic/coppice.o: $(call pic_objects,workers/lib workers/lib/state) \
                            $(BUILD)/obj/pic/libshared.a
	$(LD) -r $^ -o $@
	objcopy --wildcard --keep-global-symbol='coppice_*' $@

$(LIBRARY): $(BUILD)/obj/pic/coppice.o
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/$(SONAME): $(BUILD)/obj/pic/coppice.o
	$(LINK) -shared -Wl,-soname,$(SONAME) $^ $(LIBRARY_LIBS) -o $@

$(BUILD)/libcoppice.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/coppice.h: workers/lib/coppice.h
	@mkdir -p $(@D)
	cp $< $@

# Programs that use the library see only its public header.
LIBRARY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/library/test_*.c))
LIBRARY_PUPPET := $(BUILD)/tests/library/puppet
LIBRARY_BENCH := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/bench/library_*.c))
LIBRARY_USERS := $(LIBRARY_EXAMPLES:$(BUILD)/%=$(BUILD)/obj/workers/%.o) \
                 $(LIBRARY_BENCH:$(BUILD)/%=$(BUILD)/obj/tests/%.o) $(call objects,tests/library)
$(LIBRARY_USERS): $(BUILD)/coppice.h
$(LIBRARY_USERS): PROJECT_FLAGS += -I$(BUILD)
TIDY_FLAGS += -idirafter workers/lib

$(LIBRARY_EXAMPLES): $(BUILD)/examples/%: $(BUILD)/obj/workers/examples/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) $(LIBRARY_LIBS) -o $@
$(BUILD)/examples/invoker: LDLIBS += -luv

$(LIBRARY_BENCH): $(LIBRARY)
$(LIBRARY_BENCH): LDLIBS += $(LIBRARY_LIBS)

$(LIBRARY_PUPPET): $(BUILD)/obj/tests/library/puppet.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARY_LIBS) -o $@

# The tests play Coppice's side of the channel with wire/, and count the locks that are taken.
$(LIBRARY_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/tests/library/stage.o $(LIBRARY) \
                              $(BUILD)/obj/pic/libshared.a
	@mkdir -p $(@D)
	$(LINK) $^ -Wl,--wrap=pthread_mutex_lock -lcmocka $(LIBRARY_LIBS) -o $@

.PHONY: library-programs library-unit library-tsan library-tsan-programs
TEST_PROGRAMS += library-programs $(if $(SANITIZE),,library-tsan-programs)
TEST_SUITES += library-unit
TEST_ONCE += library-tsan

library-programs: $(LIBRARY_TESTS) $(LIBRARY_PUPPET) $(LIBRARY_EXAMPLES)

library-unit: $(LIBRARY_TESTS)
	@set -e; for test in $^; do $$test; done

# The workers run under ThreadSanitizer, in a tree of the plain build.
THREAD_SANITIZED = --no-print-directory BUILD=$(BUILD)/tsan SANITIZE=thread
library-tsan-programs:
	@$(MAKE) $(THREAD_SANITIZED) --silent library-programs

library-tsan: all fixtures library-tsan-programs
	@$(MAKE) $(THREAD_SANITIZED) library-unit
	COPPICE_BUILD=$(BUILD) COPPICE_LIBRARY_BUILD=$(BUILD)/tsan \
	    $(PYTHON) -m pytest -q -n $(E2E_JOBS) tests/e2e/test_library*.py

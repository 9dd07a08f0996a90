# `make static` links the same objects into programs that need no other file.
STATIC_PROGRAMS := $(BUILD)/static/coppice $(BUILD)/static/coppicectl
# Debian calls libuv's archive libuv_a.a.
STATIC_UV ?= $(if $(filter /%,$(shell $(CC) -print-file-name=libuv_a.a)),-luv_a,-luv)

.PHONY: static
static: $(STATIC_PROGRAMS)

$(BUILD)/static/coppice: $(BUILD)/obj/supervisor/main.o $(BUILD)/obj/static_sqlite.o $(RPC_OBJECTS)
$(BUILD)/static/coppice: STATIC_LIBS = $(patsubst -luv,$(STATIC_UV),$(INTERNAL_LIBS)) -lsqlite3 -lm \
                                       $(RPC_LIBS)
$(BUILD)/static/coppicectl: $(COPPICECTL_OBJECTS)
$(BUILD)/static/coppicectl: STATIC_LIBS = $(COPPICECTL_LIBS)

# It takes the place of the object that loads SQLite at run time.
$(BUILD)/obj/static_sqlite.o: supervisor/daemon/store/sqlite.c
	@mkdir -p $(@D)
	$(COMPILE) -DSTATIC_SQLITE -c $< -o $@

# glibc warns at each look-up that it will need shared objects; static/ makes that untrue.
$(STATIC_PROGRAMS): $(call objects,tools/build/static) $(INTERNAL)
	@mkdir -p $(@D)
	said=$$($(patsubst -pie,-static-pie,$(LINK)) $(if $(filter -pie,$(LINK)),,-static) -s \
	    $(filter %.o,$^) $(INTERNAL) $(STATIC_LIBS) -o $@ 2>&1) || { echo "$$said" >&2; exit 1; }

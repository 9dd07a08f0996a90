# `make static` links the same objects into programs that need no other file.
STATIC_PROGRAMS := $(addprefix $(BUILD)/static/,coppice coppicectl supervisord supervisorctl)
# Debian calls libuv's archive libuv_a.a.
STATIC_UV ?= $(if $(filter /%,$(shell $(CC) -print-file-name=libuv_a.a)),-luv_a,-luv)
# libmicrohttpd's archive names GnuTLS, which is not used here and cannot be linked statically.
MICROHTTPD_ARCHIVE = $(shell $(CC) -print-file-name=libmicrohttpd.a)
TLS_FUNCTIONS = $(sort $(filter gnutls_%,$(shell nm -u $(MICROHTTPD_ARCHIVE) 2>/dev/null)))
STATIC_MICROHTTPD = -lmicrohttpd $(foreach name,$(TLS_FUNCTIONS), \
    -Wl,--defsym=$(name)=$(if $(filter gnutls_global_%,$(name)),no_tls_to_set_up,no_tls))

.PHONY: static
static: $(STATIC_PROGRAMS)

STATIC_DAEMONS := $(BUILD)/static/coppice $(BUILD)/static/supervisord
$(BUILD)/static/coppice: $(BUILD)/obj/supervisor/main.o
$(BUILD)/static/supervisord: $(call objects,tools/supervisord/start)
$(STATIC_DAEMONS): $(BUILD)/obj/static_sqlite.o $(if $(HAVE_MICROHTTPD),$(RPC_OBJECTS))
$(STATIC_DAEMONS): STATIC_LIBS = $(patsubst -luv,$(STATIC_UV),$(INTERNAL_LIBS)) -lsqlite3 -lm \
                                 $(if $(HAVE_MICROHTTPD),$(STATIC_MICROHTTPD) $(RPC_LIBS))
$(BUILD)/static/supervisorctl: $(call objects,tools/supervisord tools/supervisord/ctl)
$(BUILD)/static/supervisorctl: STATIC_LIBS = $(CTL_LIBS) -ltinfo -lbsd -lmd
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

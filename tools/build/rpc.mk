# coppice-rpc, which gives a supervisord file its XML-RPC servers and event listeners.
SUPERVISORD_OBJECTS := $(call objects,tools/supervisord)
RPC_OBJECTS := $(SUPERVISORD_OBJECTS) $(filter-out %/main.o,$(call objects,tools/supervisord/server))

# The shared libmicrohttpd loads GnuTLS, which is not used here and would be most of the program's
# memory. So its archive is linked where there is one, with nothing behind those functions.
MICROHTTPD_ARCHIVE := $(filter /%,$(shell $(CC) -print-file-name=libmicrohttpd.a))
TLS_FUNCTIONS = $(sort $(filter gnutls_%,$(shell nm -u $(MICROHTTPD_ARCHIVE) 2>/dev/null)))
WITHOUT_TLS = $(MICROHTTPD_ARCHIVE) -Wl,--undefined=no_tls $(TLS_FUNCTIONS:%=-Wl,--defsym=%=no_tls)
RPC_LIBS = $(if $(MICROHTTPD_ARCHIVE),$(WITHOUT_TLS),-lmicrohttpd) -lexpat -lmd -ljansson -pthread

all: $(if $(HAVE_MICROHTTPD),$(BUILD)/coppice-rpc)

$(BUILD)/coppice-rpc: $(BUILD)/obj/tools/supervisord/server/main.o $(RPC_OBJECTS) $(INTERNAL)
	$(LINK) $^ $(RPC_LIBS) -o $@

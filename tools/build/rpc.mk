# coppice-rpc, which gives a supervisord file its XML-RPC servers and event listeners.
SUPERVISORD_OBJECTS := $(call objects,tools/supervisord)
RPC_OBJECTS := $(SUPERVISORD_OBJECTS) $(filter-out %/main.o,$(call objects,tools/supervisord/server))
RPC_LIBS := -lexpat -lmd -ljansson -pthread

all: $(if $(HAVE_MICROHTTPD),$(BUILD)/coppice-rpc)

$(BUILD)/coppice-rpc: $(BUILD)/obj/tools/supervisord/server/main.o $(RPC_OBJECTS) $(INTERNAL)
	$(LINK) $^ -lmicrohttpd $(RPC_LIBS) -o $@

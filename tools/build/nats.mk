# coppice-nats, which is left out where libnats is missing, and the peer of its benchmark.
all: $(if $(HAVE_NATS),$(BUILD)/coppice-nats)

$(BUILD)/coppice-nats: $(call objects,tools/client tools/nats) $(INTERNAL)
	$(LINK) $^ -lnats -ljansson -pthread -o $@

$(BUILD)/bench/jetstream: LDLIBS += -lnats

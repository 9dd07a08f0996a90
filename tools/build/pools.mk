# The example routee in C, and the peer that `make bench` measures pools against.
all: $(BUILD)/examples/shout

$(BUILD)/examples/shout: $(BUILD)/obj/workers/examples/shout.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

$(BUILD)/bench/zeromq: LDLIBS += -lzmq

$(BUILD)/coppice: $(BUILD)/obj/supervisor/main.o $(INTERNAL)
	$(LINK) $^ $(INTERNAL_LIBS) -o $@

all: $(BUILD)/coppice

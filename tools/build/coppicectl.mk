COPPICECTL_OBJECTS := $(call objects,tools/client tools/coppicectl tools/coppicectl/logs \
                                     $(if $(HAVE_NCURSES),tools/coppicectl/top))
COPPICECTL_LIBS := -ljansson $(if $(HAVE_NCURSES),-lncursesw -ltinfo) -pthread

all: $(BUILD)/coppicectl

$(BUILD)/coppicectl: $(COPPICECTL_OBJECTS) $(INTERNAL)
	$(LINK) $^ $(COPPICECTL_LIBS) -o $@

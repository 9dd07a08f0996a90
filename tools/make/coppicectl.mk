COPPICECTL_OBJECTS := $(call objects,tools/cli tools/coppicectl tools/report \
                                     $(if $(HAVE_NCURSES),tools/coppicectl/top))
COPPICECTL_LIBS := -ljansson $(if $(HAVE_NCURSES),-lncursesw -ltinfo) -pthread

all: $(BUILD)/coppicectl

$(BUILD)/coppicectl: $(COPPICECTL_OBJECTS) $(INTERNAL)
	$(LINK) $^ $(COPPICECTL_LIBS) -o $@

# Man pages are made from docs/. tools/build/man/pages says which page becomes which.
man_table = $(shell awk '$(1)' tools/build/man/pages)
MAN_NAMES := $(call man_table,{ print $$2 })
MAN_LEFT_OUT := $(if $(HAVE_SQLITE),,libcoppice.3) $(if $(HAVE_MICROHTTPD),,coppice-web.1 coppice-rpc.1) \
                $(if $(HAVE_NATS),,coppice-nats.1)
MAN_PAGES := $(addprefix $(BUILD)/man/,$(filter-out $(MAN_LEFT_OUT),$(MAN_NAMES)))

all: $(if $(HAVE_LOWDOWN),$(MAN_PAGES))

$(foreach rule,$(call man_table,{ print $$2 ":docs/" $$1 ".md" }),$(eval $(BUILD)/man/$(rule)))
$(filter %.1,$(MAN_PAGES)): $(BUILD)/man/%.1: $(BUILD)/%

$(MAN_PAGES): $(wildcard tools/build/man/*)
	@mkdir -p $(@D)
	LOWDOWN=$(LOWDOWN) tools/build/man/render $(@F) $(filter %.md,$^) $(VERSION) $(filter $(BUILD)/%,$^) >$@

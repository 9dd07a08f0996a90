# The programs that stand in for supervisord's. They have a directory of their own, so that putting
# the build on the PATH does not hide the originals.
STAND_INS := $(BUILD)/supervisor/supervisord $(BUILD)/supervisor/supervisorctl
START_OBJECTS := $(call objects,tools/supervisord/start)
CTL_OBJECTS := $(call objects,tools/supervisord tools/supervisord/ctl)
CTL_LIBS := -lhttp_parser -lexpat -ljansson -ledit
HAVE_STAND_INS := $(and $(HAVE_MICROHTTPD),$(call has_header,http_parser.h), \
                        $(call has_header,editline/readline.h))

all: $(if $(HAVE_STAND_INS),$(STAND_INS))
$(BUILD)/man/coppice-supervisord.7: $(if $(HAVE_STAND_INS),$(STAND_INS))

# It looks for coppice-rpc beside itself.
$(BUILD)/supervisor/supervisord: $(START_OBJECTS) $(BUILD)/obj/tools/supervisord/invocation.o \
                                 $(INTERNAL) | $(BUILD)/coppice-rpc
	@mkdir -p $(@D)
	@ln -sf ../coppice-rpc $(@D)/coppice-rpc
	$(LINK) $^ $(INTERNAL_LIBS) -o $@

$(BUILD)/supervisor/supervisorctl: $(CTL_OBJECTS) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $^ $(CTL_LIBS) -o $@

# Ansible is large and slow to start, so `make test` leaves it out.
.PHONY: test-ansible
test-ansible:
	@tools/deps test ansible
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures
	COPPICE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/e2e/under_ansible.py

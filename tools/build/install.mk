# `make install`, `make uninstall`, `make deb`, and the slow tests of all three.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/coppice
UNITDIR ?= $(PREFIX)/lib/systemd/system
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FISHDIR ?= $(DATADIR)/fish/vendor_completions.d

# The one list of what is installed. $(1) is called with: mode, source, directory, name.
# $(2) is the optional parts, and $(3) the man pages.
define each_installed_file
$(foreach name,coppice coppicectl $(filter coppice-%,$(2)),
$(call $(1),755,$(BUILD)/$(name),$(BINDIR),$(name))
$(call $(1),644,etc/completions/bash/$(basis),$(BASHDIR),$(name))
$(call $(1),644,etc/completions/fish/$(basis).fish,$(FISHDIR),$(name).fish))
$(if $(filter rpc,$(2)),
$(call $(1),755,$(BUILD)/coppice-rpc,$(BINDIR),coppice-rpc))
$(foreach file,$(wildcard etc/completions/zsh/*),
$(call $(1),644,$(file),$(ZSHDIR),$(notdir $(file))))
$(call $(1),filled,etc/coppice.service,$(UNITDIR),coppice.service)
$(if $(filter libcoppice,$(2)),
$(call $(1),644,$(BUILD)/coppice.h,$(INCLUDEDIR),coppice.h)
$(call $(1),644,$(LIBRARY),$(LIBDIR),libcoppice.a)
$(call $(1),644,$(BUILD)/$(SONAME),$(LIBDIR),libcoppice.so.$(VERSION))
$(call $(1),link,libcoppice.so.$(VERSION),$(LIBDIR),$(SONAME))
$(call $(1),link,$(SONAME),$(LIBDIR),libcoppice.so)
$(call $(1),filled,workers/lib/coppice.pc.in,$(LIBDIR)/pkgconfig,coppice.pc))
$(foreach page,$(3),
$(call $(1),644,$(BUILD)/man/$(page),$(MANDIR)/man$(subst .,,$(suffix $(page))),$(page)))
$(foreach file,LICENSE $(wildcard docs/*.* docs/*/*.*),
$(call $(1),644,$(file),$(DOCDIR),$(file:docs/%=%)))
endef
# What `make install-supervisor` adds. Each program's man page is the guide.
define each_stand_in_file
$(foreach name,supervisord supervisorctl,
$(call $(1),755,$(BUILD)/supervisor/$(name),$(BINDIR),$(name))
$(if $(2),$(call $(1),alias,man7/coppice-supervisord.7,$(MANDIR)/man1,$(name).1)))
$(call $(1),filled,etc/supervisor/supervisor.service,$(UNITDIR),supervisor.service)
$(call $(1),644,etc/supervisor/supervisord.conf,$(DATADIR)/coppice,supervisord.conf)
endef
# Programs with verbs share one completion script, and those without share another.
basis = $(if $(filter coppicectl coppice-nats,$(name)),coppicectl,coppice)

ALL_PARTS := libcoppice coppice-web rpc coppice-nats
BUILT_PARTS := $(if $(HAVE_SQLITE),libcoppice) $(if $(HAVE_MICROHTTPD),coppice-web rpc) \
               $(if $(HAVE_NATS),coppice-nats)

# The loader searches the system's prefixes. Under any other, workers are told where the library is.
IS_SYSTEM_PREFIX = $(filter /usr /usr/local,$(patsubst %/,%,$(PREFIX)))
RPATH_FLAG := -Wl,-rpath,$${libdir}
SPACE := $() $()
# For sed's replacement text, in a file that takes `\ ` for a space.
escaped = $(subst &,\&,$(subst $(SPACE),\\ ,$(1)))
FILL_IN = sed -e 's|=/usr/local/bin/|=$(subst \\ ,\\x20,$(call escaped,$(BINDIR)))/|' \
              $(foreach name,PREFIX LIBDIR INCLUDEDIR VERSION, \
                  -e 's|@$(name)@|$(call escaped,$($(name)))|') \
              -e 's|@RPATH@|$(if $(IS_SYSTEM_PREFIX),,$(RPATH_FLAG) )|'

# Nothing is written to the build directory, which `sudo make install` would leave to root.
put_filled = $(FILL_IN) $(1) | install -D -m 644 /dev/stdin $(2)
put_alias = echo '.so $(1)' | install -D -m 644 /dev/stdin $(2)
put_link = ln -sf $(1) $(2)
put_644 = install -D -m 644 $(1) $(2)
put_755 = install -D -m 755 $(1) $(2)
put = @$(call put_$(1),$(2),'$(DESTDIR)$(3)/$(4)')
remove = @rm -f '$(DESTDIR)$(3)/$(4)'

CHECK_PREFIX = $(if $(filter /%,$(firstword $(PREFIX)/)),, \
                    $(error PREFIX=$(PREFIX) is not an absolute path; try PREFIX="$$HOME/.local"))
# pip puts the original in the same place, and that is not for Coppice to replace or remove.
OWN_SUPERVISORD = $(DESTDIR)$(BINDIR)/supervisord
HAS_OWN_SUPERVISORD = $(shell grep -ls "Coppice's supervisord" '$(OWN_SUPERVISORD)')
HAS_OTHER_SUPERVISORD = $(shell grep -Ls "Coppice's supervisord" '$(OWN_SUPERVISORD)')
REFRESH_LOADER = $(if $(DESTDIR),,$(if $(IS_SYSTEM_PREFIX), \
                      -@[ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" ldconfig))

.PHONY: install install-supervisor stand-in-files uninstall deb test-install
install: all
	$(CHECK_PREFIX)
	$(call each_installed_file,put,$(BUILT_PARTS),$(if $(HAVE_LOWDOWN),$(notdir $(MAN_PAGES))))
	$(REFRESH_LOADER)
	@echo 'Installed Coppice $(VERSION) in $(DESTDIR)$(PREFIX).'

install-supervisor: install stand-in-files
stand-in-files: $(BUILD)/supervisor/supervisord $(BUILD)/supervisor/supervisorctl
	$(CHECK_PREFIX)
	$(if $(HAS_OTHER_SUPERVISORD),$(error $(OWN_SUPERVISORD) is not Coppice's; uninstall it first))
	$(call each_stand_in_file,put,$(HAVE_LOWDOWN))

uninstall:
	$(CHECK_PREFIX)
	$(if $(HAS_OWN_SUPERVISORD),$(call each_stand_in_file,remove,yes))
	@[ ! -d '$(DESTDIR)$(DATADIR)/coppice' ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(DATADIR)/coppice'
	$(call each_installed_file,remove,$(ALL_PARTS),$(MAN_NAMES))
	@for place in '$(DESTDIR)$(DOCDIR)'/guides '$(DESTDIR)$(DOCDIR)'/contributing '$(DESTDIR)$(DOCDIR)'; do \
	    [ ! -d "$$place" ] || rmdir --ignore-fail-on-non-empty "$$place"; done
	$(REFRESH_LOADER)
	@echo 'Removed Coppice from $(DESTDIR)$(PREFIX).'

DEB_PLACES = PREFIX=/usr LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
             UNITDIR=/lib/systemd/system ZSHDIR=/usr/share/zsh/vendor-completions
deb: all
	@rm -rf $(BUILD)/obj/deb
	@$(MAKE) --no-print-directory --silent install $(DEB_PLACES) \
	    DESTDIR=$(BUILD)/obj/deb/debian/coppice >/dev/null
	@$(MAKE) --no-print-directory --silent stand-in-files $(DEB_PLACES) \
	    DESTDIR=$(BUILD)/obj/deb/debian/coppice-supervisor
	tools/build/deb/pack $(BUILD)/obj/deb $(VERSION) $(BUILD)

# These build the project anew, several times, so `make test` leaves them out.
test-install:
	@tools/deps test install
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all fixtures static
	COPPICE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/e2e/installing.py $(if $(ONLY),-k '$(ONLY)')

# Shipping: install, uninstall, a Debian package and a static binary.

prefix ?= /usr/local
bindir ?= $(prefix)/bin
datadir ?= $(prefix)/share
mandir ?= $(datadir)/man
docdir ?= $(datadir)/doc/lockbpf

completion_bash := $(datadir)/bash-completion/completions/lockbpf
completion_zsh := $(datadir)/zsh/site-functions/_lockbpf
completion_fish := $(datadir)/fish/vendor_completions.d/lockbpf.fish

STATIC_LIBS = $(patsubst -lyajl,-lyajl_s,$(shell $(PKG_CONFIG) --static --libs $(PACKAGES))) \
	-liberty -lm

.PHONY: install uninstall deb static

install: $(BUILD)/lockbpf $(addprefix $(BUILD)/completion.,bash zsh fish)
	$(call say,COPY,$(DESTDIR)$(prefix))
	$(Q)install -D $< "$(DESTDIR)$(bindir)/lockbpf"
	$(Q)install -Dm644 docs/lockbpf.1 "$(DESTDIR)$(mandir)/man1/lockbpf.1"
	$(Q)install -Dm644 -t "$(DESTDIR)$(docdir)" README.md CHANGELOG.md LICENSE
	$(Q)install -Dm644 -t "$(DESTDIR)$(docdir)/docs" docs/*.md docs/*.png
	$(Q)$(foreach shell,bash zsh fish, \
		install -Dm644 $(BUILD)/completion.$(shell) "$(DESTDIR)$(completion_$(shell))" &&) true

uninstall:
	rm -f "$(DESTDIR)$(bindir)/lockbpf" "$(DESTDIR)$(mandir)/man1/lockbpf.1" \
		$(foreach shell,bash zsh fish,"$(DESTDIR)$(completion_$(shell))")
	rm -rf "$(DESTDIR)$(docdir)"

$(BUILD)/completion.%: $(BUILD)/lockbpf
	$(Q)$< completion $* > $@

deb: $(BUILD)/lockbpf
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) -s install DESTDIR=$(BUILD)/deb prefix=/usr \
		completion_zsh=/usr/share/zsh/vendor-completions/_lockbpf
	$(call say,DEB,$(BUILD)/lockbpf_$(VERSION)_amd64.deb)
	$(Q)scripts/package-deb $(BUILD)/deb $(VERSION) $(BUILD)/lockbpf_$(VERSION)_amd64.deb

static: $(BUILD)/lockbpf-static

# The linker warns of user look-ups and dlopen. /etc/passwd is read without either.
$(BUILD)/lockbpf-static: $(call objects_of,cli $(uses_cli))
	$(call say,LINK,$@)
	$(Q)$(CC) -static -s $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(STATIC_LIBS)

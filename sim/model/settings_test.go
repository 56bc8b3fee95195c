package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

var settingsApplied = newEffect("a watch ran with the settings that the owner had last given")

// settings are what the owner sets on a member, beside its watches.
type settings struct {
	configured   bool
	allowance    string
	onlyCopy     bool // the owner was restored while the member could not tell it them
	settingsLost bool // and then the member lost them too, so the operator gives them again
}

// configureWatch has the owner set a watch, or change its fidelity and whether it deletes.
func (m *machine) configureWatch() {
	if m.revoked {
		return
	}
	i := slices.IndexFunc(m.folders, func(f *folder) bool { return f.managed })
	if i < 0 {
		i = len(m.folders)
		m.newFolder().managed = true
	}
	f := m.folders[i]
	if f.fidelity, f.delete = "exact", m.chance(0.5); !f.delete && m.has[lossy] && m.chance(0.7) {
		f.fidelity, f.everLossy = "bounded", true
	}
	f.everDeletes = f.everDeletes || f.delete
	m.configure()
	m.writePicture(f)
}

func (m *machine) configure() {
	var text strings.Builder
	if m.allowance != "" {
		fmt.Fprintf(&text, "allowance = %q\n", m.allowance)
	}
	if slices.ContainsFunc(m.folders, func(f *folder) bool { return f.managed && f.delete }) { // so these come and go
		text.WriteString("log_level = \"debug\"\nreceive_memory = \"16 MiB\"\nwatch_settle = \"1200ms\"\n")
	}
	for _, f := range m.folders {
		if f.managed {
			fmt.Fprintf(&text, "[[watch]]\npath = %q\nto = [\"%s\"]\nfidelity = %q\ndelete = %t\npreview = %t\noriginals = %q\n",
				f.path, strings.Join(f.namesBy((*machine).rosterName), `", "`), cmp.Or(f.fidelity, "exact"), f.delete, f.preview, f.originals())
			fmt.Fprintf(&text, "preview_size = %d\nexclude = [\"%s\"]\n", f.previewSize, strings.Join(f.exclude, `", "`))
			for key, value := range f.tags() {
				fmt.Fprintf(&text, "tags = { %s = %q }\n", key, value)
			}
		}
	}
	m.tell("the owner configures %s: %q", m.name, text.String())
	m.owner.bootSafely()
	m.configured = true
	m.must(errorOf(m.owner.api.Configure(m.ctx, &adminv1.ConfigureRequest{Target: m.rosterName(), Toml: text.String()})))
}

// unappliedSettings describes a watch that does not run as the owner has last set it, if there is one.
func (m *machine) unappliedSettings() string {
	watches := m.watches()
	for _, f := range m.folders {
		applied := func(w *adminv1.Watch) bool { return f.is(w) && w.Delete == f.delete && w.Fidelity == f.fidelity }
		if f.managed && !slices.ContainsFunc(watches, applied) {
			return fmt.Sprintf("the owner has set %s to fidelity=%s delete=%t, and it has %v", f.path, f.fidelity, f.delete, watches)
		}
	}
	return ""
}

package model

import (
	"os"
	"slices"
	"strings"
	"testing/synctest"
)

// spoil changes a byte or a sector of a file, cuts it short or deletes it.
func (m *machine) spoil(path string) {
	how := pick(m.world, "flips a byte of", "flips a byte of", "zeroes a sector of", "cuts", "deletes")
	m.tell("damage %s %s", how, path)
	// The node may remove the file first.
	_ = m.disk.Outside(path, func() error {
		data, err := os.ReadFile(path)
		if err != nil || len(data) == 0 || how == "deletes" {
			return os.Remove(path)
		}
		// Most of a database is unused.
		at := m.rng.IntN(len(data))
		for range 1000 {
			if data[at] == 0 {
				at = m.rng.IntN(len(data))
			}
		}
		switch how {
		case "flips a byte of":
			data[at] ^= 1 << m.rng.IntN(8)
		case "zeroes a sector of":
			clear(data[at/512*512 : min(at/512*512+512, len(data))])
		default:
			data = data[:at]
		}
		return os.WriteFile(path, data, 0o600)
	})
}

func (m *machine) damageSpool() {
	if m.chance(0.5) {
		m.stop()
	}
	if paths := m.list("data", "spool"); paths != nil {
		m.spoil(pick(m.world, paths...))
		m.spoolDamaged()
	}
}

// damageCaches spoils a file in any folder that a node can do without.
func (m *machine) damageCaches() {
	paths := slices.DeleteFunc(m.list("data"), func(path string) bool {
		folder, _, inFolder := strings.Cut(strings.TrimPrefix(path, m.path("data")+"/"), "/")
		return !inFolder || slices.Contains([]string{"inbox", "staging", "spool", "snapshots", "previews"}, folder)
	})
	if len(paths) > 0 {
		m.spoil(pick(m.world, paths...))
	}
}

func (m *machine) damageRecords(database, copy bool) {
	// A write that fails or is cut may leave the copy behind or torn, until the next start.
	synctest.Wait()
	both := database && (copy || m.faulted || m.dead.Load())
	if !m.dead.Load() {
		m.disk.Revive()
	}
	m.stop()
	if m.damaged = true; database {
		m.spoil(m.path("data", "edged.db"))
		m.forgetHistory()
	}
	if copy {
		m.spoil(m.path("data", "edged.copy"))
	}
	if both {
		m.doubted = true
		m.forgetVital()
	}
}

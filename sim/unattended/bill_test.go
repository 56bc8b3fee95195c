package unattended_test

import (
	"path/filepath"
	"testing"
)

func TestThePreviousReleaseSaysWhatItIgnoresAndHasNoFiguresInTheBill(t *testing.T) {
	previous := release(t, previousVariable)
	t.Parallel()
	owner, old := newDaemon(t, "owner", briskInAnyRelease...), newDaemon(t, "old", briskInAnyRelease...)
	old.bin = previous
	owner.start()
	old.start()
	startFleet(t, owner)
	enrol(t, owner, old)
	file := filepath.Join(t.TempDir(), "old.toml")
	write(t, file, []byte(`send_memory = "20 MiB"`))
	_, _ = owner.try("fleet", "configure", "old", file) // which fails if the refusal is quick
	old.prints("upgrade this gateway, which ignores", "status")
	owner.prints("old-version", "fleet", "bill")
	if line := owner.ctl("fleet", "bill")[0]; line["files"] != nil || line["counted_bytes"] != nil {
		t.Errorf("its bill is %v", line)
	}
}

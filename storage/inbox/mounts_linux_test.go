package inbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/edged/edged/storage/db"
)

// The test runs itself again in a mount namespace of its own.
func TestBindMountIsRefusedAtStart(t *testing.T) {
	const inside = "EDGED_TEST_OWN_MOUNTS"
	if os.Getenv(inside) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); cmd.ProcessState == nil {
			t.Skip("no namespaces here:", err)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	for _, name := range []string{"inbox", "inbox/cam", "staging"} {
		d, err := db.Open(t.TempDir(), db.Options{})
		check(t, err)
		target := filepath.Join(d.Dir(), name)
		check(t, os.MkdirAll(target, 0o700))
		if err := syscall.Mount(t.TempDir(), target, "", syscall.MS_BIND, ""); err != nil {
			t.Skip(err)
		}
		if _, err := Open(d, Options{}); err == nil || !strings.Contains(err.Error(), "another mount") {
			t.Errorf("with %s mounted: %v", name, err)
		}
		check(t, syscall.Unmount(target, 0))
		check(t, d.Close())
	}
}

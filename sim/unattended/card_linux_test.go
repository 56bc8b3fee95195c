package unattended_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/edged/edged/internal/suite"
)

const nobody = 65534

// mountCard mounts a file system of 32 MiB, or skips the test where that is not allowed.
func mountCard(t *testing.T, kind string) (dir string) {
	t.Helper()
	root := tempDir(t)
	dir, image := filepath.Join(root, "card"), filepath.Join(root, "image")
	check(t, os.Chmod(root, 0o755))
	check(t, os.Mkdir(dir, 0o700))
	script := `mount -t tmpfs -o size=32m,mode=755 tmpfs "$0"`
	if kind == "ext4" { // root may use a tenth of it more than others
		script = `mkfs.ext4 -q -b 4096 -m 10 "$1" 32m && mount -o loop "$1" "$0"`
	}
	if out, err := exec.Command("sh", "-c", script, dir, image).CombinedOutput(); err != nil {
		t.Skipf("cannot mount %s: %v: %s", kind, err, out)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fill takes every block that is left on a card.
func fill(card string) {
	for range 2 { // after a sync, ext4 finds room that it had set aside
		if file, err := os.OpenFile(filepath.Join(card, "filler"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
			for _, size := range []int{1 << 20, 4096} {
				for err = nil; err == nil; {
					_, err = file.Write(make([]byte, size))
				}
			}
			_ = file.Sync()
			file.Close()
		}
	}
}

// As on most boards, the camera runs as root and the daemon does not.
func TestCardThatIsFullToTheLastByteEmpties(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	for _, kind := range []string{"tmpfs", "ext4"} {
		for _, state := range []string{"running, with files spooled", "off, with files spooled", "off, with nothing spooled"} {
			t.Run(kind+", "+state, func(t *testing.T) {
				t.Parallel()
				card := mountCard(t, kind)
				cam, hub := newDaemon(t, "cam"), newDaemon(t, "hub", brisk...)
				cam.dir, cam.user = filepath.Join(card, "data"), &syscall.Credential{Uid: nobody, Gid: nobody}
				watched := filepath.Join(card, "camera")
				check(t, os.Mkdir(cam.dir, 0o700))
				check(t, os.Mkdir(watched, 0o700))
				cam.configure(append([]string{`min_free = "4 MiB"`, `allowance = "1 GB"`}, brisk...)...)
				for _, path := range []string{cam.dir, cam.path("edged.toml"), watched} {
					check(t, os.Chown(path, nobody, nobody))
				}
				cam.start()
				hub.start()
				hub.ctl("peer", "add", "cam", cam.id)
				cam.ctl("peer", "add", "hub", hub.id, hub.link.address())
				cam.ctl("watch", "add", watched, "--to", "hub", "--delete")
				hub.kill()

				l, want := newLedger(t), map[string][]byte{}
				shoot := func(count int) {
					for range count {
						name := fmt.Sprint(len(want), ".png")
						want[name] = l.png(400)
						check(t, os.WriteFile(filepath.Join(watched, name), want[name], 0o644))
					}
				}
				if strings.HasSuffix(state, "files spooled") {
					shoot(3)
					eventually(t, "three files are spooled", func() bool { return cam.holding("spool") == 3 })
				}
				check(t, cam.process.Signal(syscall.SIGSTOP))
				if strings.HasPrefix(state, "off") {
					cam.kill()
				}
				shoot(3)
				fill(card)
				// A camera goes on making files that it cannot write, until its folder has no room for a name either.
				for _, length := range []int{40, 20, 4} {
					for i := 0; kind == "ext4" && os.WriteFile(filepath.Join(watched, fmt.Sprintf(".%0*d", length, i)), nil, 0o600) == nil; i++ {
					}
				}
				if cam.dead() {
					cam.start()
				}
				check(t, cam.process.Signal(syscall.SIGCONT))
				hub.start()
				eventually(t, "the pictures are deleted", func() bool {
					fill(card) // with whatever has been freed
					left, _ := filepath.Glob(filepath.Join(watched, "*.png"))
					return len(left) == 0
				})
				for name, content := range want {
					if !bytes.Equal(read(t, hub.path("inbox/cam/camera/"+name)), content) {
						t.Errorf("%s differs", name)
					}
				}
				if got := hub.holding("inbox"); got != len(want) {
					t.Errorf("%d files arrived, want %d", got, len(want))
				}
			})
		}
	}
}

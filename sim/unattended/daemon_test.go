package unattended_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patience is how long a test waits for what should take moments.
func patience() time.Duration { return time.Duration(scaled(2, 20)) * time.Minute }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond + time.Since(start)/10) {
		if time.Since(start) > patience() {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// tempDir is shorter than t.TempDir, whose name may be too long for a socket.
func tempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "edged") //nolint:usetesting // See above.
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// A daemon is a data folder, and the process that runs on it from time to time.
type daemon struct {
	t       *testing.T
	name    string
	bin     string // holds its edged and edgectl
	dir     string
	workDir string              // where it runs, if that matters
	user    *syscall.Credential // as whom, if not as the test
	id      string
	link    *link // the way to it, which stays the same over restarts
	logFile string

	process *os.Process
	exited  chan struct{}
}

// brisk settings make a daemon retry and take files without much delay.
var (
	briskInAnyRelease = []string{`retry_min = "10ms"`, `retry_max = "1s"`, `watch_settle = "100ms"`}
	brisk             = append([]string{`heartbeat = "30s"`, `quiet_after = "5s"`}, briskInAnyRelease...)
)

// newDaemon makes a data folder with settings, and starts nothing yet.
func newDaemon(t *testing.T, name string, settings ...string) *daemon {
	t.Helper()
	d := &daemon{t: t, name: name, bin: bin, dir: tempDir(t), link: newLink(t), logFile: filepath.Join(t.TempDir(), "log")}
	d.configure(settings...)
	t.Cleanup(func() {
		if log := d.log(); t.Failed() {
			t.Logf("the end of %s's log:\n%s", name, log[max(0, len(log)-2000):])
		}
	})
	return d
}

// configure replaces the settings for the next start.
func (d *daemon) configure(settings ...string) {
	d.t.Helper()
	write(d.t, d.path("edged.toml"), []byte("listen = \"127.0.0.1:0\"\n"+strings.Join(settings, "\n")))
}

// newPair starts a camera, which is behind NAT, and the hub that it sends to.
func newPair(t *testing.T, settings ...string) (cam, hub *daemon) {
	t.Helper()
	cam, hub = newDaemon(t, "cam", settings...), newDaemon(t, "hub", settings...)
	cam.start()
	hub.start()
	hub.ctl("peer", "add", cam.name, cam.id)
	cam.ctl("peer", "add", hub.name, hub.id, hub.link.address())
	return cam, hub
}

func (d *daemon) path(name string) string { return filepath.Join(d.dir, name) }

func (d *daemon) log() []byte {
	log, _ := os.ReadFile(d.logFile)
	return log
}

// spawn starts edged or, given its environment, a rigged daemon.
func (d *daemon) spawn(rigging ...string) {
	d.t.Helper()
	cmd := exec.Command(filepath.Join(d.bin, "edged"), "--dir", d.dir)
	if len(rigging) > 0 {
		cmd = exec.Command(os.Args[0])
		cmd.Env = append(append(os.Environ(), rigging...), riggedDir+"="+d.dir)
	}
	log, err := os.OpenFile(d.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(d.t, err)
	defer log.Close()
	cmd.Stderr, cmd.Dir, cmd.SysProcAttr = log, d.workDir, &syscall.SysProcAttr{Credential: d.user}
	check(d.t, cmd.Start())
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	d.t.Cleanup(d.kill) // before any link is closed
	go func() {
		_ = cmd.Wait()
		d.link.lead("") // its port may go to any program now
		close(exited)
	}()
}

var startedLine = regexp.MustCompile(`msg=started id=(\S+) listen=(\S+)\s`)

// start is spawn, and waits until the daemon serves.
func (d *daemon) start(rigging ...string) {
	d.t.Helper()
	from := len(d.log())
	d.spawn(rigging...)
	var match [][]byte
	eventually(d.t, d.name+" has started", func() bool {
		dead := d.dead()
		if match = startedLine.FindSubmatch(d.log()[from:]); match == nil && dead {
			d.t.Fatalf("%s does not start", d.name)
		}
		return match != nil
	})
	if d.id != "" && d.id != string(match[1]) {
		d.t.Fatalf("%s was %s and is now %s", d.name, d.id, match[1])
	}
	if d.id = string(match[1]); !d.dead() {
		d.link.lead(string(match[2]))
	}
}

func (d *daemon) dead() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

func (d *daemon) signal(sig syscall.Signal) {
	if d.process != nil {
		d.link.lead("")
		_ = d.process.Signal(sig) // it may be dead already
		<-d.exited
	}
}

func (d *daemon) kill() { d.signal(syscall.SIGKILL) }

func (d *daemon) restart(rigging ...string) {
	d.t.Helper()
	d.kill()
	d.start(rigging...)
}

// A line is one line of edgectl's output.
type line map[string]any

// try runs edgectl. It may be called from any goroutine.
func (d *daemon) try(args ...string) (lines []line, err error) {
	cmd := exec.Command(filepath.Join(d.bin, "edgectl"), append([]string{"--dir", d.dir, "--json"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	for text := range bytes.Lines(out) {
		var l line
		if json.Unmarshal(text, &l) == nil {
			lines = append(lines, l)
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: edgectl %s: %w: %s", d.name, args[0], err, &stderr)
	}
	return lines, err
}

func (d *daemon) ctl(args ...string) []line {
	d.t.Helper()
	lines, err := d.try(args...)
	check(d.t, err)
	return lines
}

// holding returns how many files lie in one of the daemon's folders.
func (d *daemon) holding(folder string) int { return len(filesIn(d.path(folder))) }

// drain waits until the daemon has nothing left to send.
func (d *daemon) drain() {
	d.t.Helper()
	eventually(d.t, d.name+"'s spool is empty", func() bool { return d.holding("spool") == 0 })
}

// peer returns what d knows of a peer.
func (d *daemon) peer(name string) line {
	d.t.Helper()
	return d.ctl("peer", "show", name)[0]["peer"].(map[string]any)
}

// trusts checks that d holds nothing against a peer.
func (d *daemon) trusts(peer *daemon) {
	d.t.Helper()
	if p := d.peer(peer.name); p["points"] != 0.0 || p["state"] == "evicted" {
		d.t.Errorf("%s distrusts honest %s: %v", d.name, peer.name, p)
	}
}

func filesIn(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.WriteFile(path, content, 0o600))
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

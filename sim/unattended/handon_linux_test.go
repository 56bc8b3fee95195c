package unattended_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// background runs a program until the test ends.
func background(t *testing.T, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
}

func (d *daemon) startConsumer(args ...string) {
	d.t.Helper()
	background(d.t, filepath.Join(d.bin, "edgectl"), append([]string{"--dir", d.dir, "consume"}, args...)...)
	eventually(d.t, "the consumer is known", func() bool { return strings.Contains(fmt.Sprint(d.ctl("consumer", "list")), "name:"+args[0]) })
}

func TestBatchThatIsSentAgainIsHandledWhole(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t, brisk...)
	dir, log := filepath.Join(t.TempDir(), "study"), filepath.Join(t.TempDir(), "log")
	check(t, os.Mkdir(dir, 0o700))
	write(t, log, nil)
	hub.startConsumer("pacs", "--batches", "--delete", "--", "sh", "-c", `echo $(ls "$1") >>"$0"`, log)
	want := ""
	for _, step := range []struct{ add, remove, want string }{{"a b c", "", "a b c"}, {"d", "", "a b c d"}, {"", "a", "b c d"}, {"", "", ""}} {
		for name := range strings.FieldsSeq(step.add) {
			write(t, filepath.Join(dir, name), []byte(name))
		}
		if step.remove != "" {
			check(t, os.Remove(filepath.Join(dir, step.remove)))
		}
		for _, l := range cam.ctl("send", dir, "--to", hub.name, "--batch", "--wait") {
			if l["status"] != "delivered" {
				t.Errorf("the sender says %v", l)
			}
		}
		eventually(t, "the inbox is empty", func() bool { return hub.holding("inbox") == 0 })
		if want = strings.TrimSpace(want + "\n" + step.want); strings.TrimSpace(string(read(t, log))) != want {
			t.Fatalf("the command was given %q, want %q", read(t, log), want)
		}
	}
	if left := cam.ctl("queue"); len(left) > 0 {
		t.Errorf("the queue has %v", left)
	}
}

func TestInboxRmSaysWhomItOverrode(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t, brisk...)
	hub.startConsumer("failing", "--", "false")
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a"), []byte("a"))
	write(t, filepath.Join(dir, "b"), []byte("b"))
	cam.ctl("send", dir, "--to", hub.name, "--wait")
	if got := fmt.Sprint(hub.ctl("inbox", "rm", cam.name)); got != "[map[files:2 overridden:map[consumer failing:2]]]" || hub.holding("inbox") > 0 {
		t.Errorf("it says %s, and leaves %d files", got, hub.holding("inbox"))
	}
}

// unsynced returns how many of a file's pages a power cut would lose.
func unsynced(t *testing.T, path string) uint64 {
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	var pages unix.Cachestat_t
	if err := unix.Cachestat(uint(file.Fd()), new(unix.CachestatRange), &pages, 0); err != nil {
		t.Skip("this kernel does not tell:", err)
	}
	return pages.Dirty + pages.Writeback
}

func TestWhatACommandWroteIsOnDiskBeforeItsSourceGoes(t *testing.T) {
	t.Parallel()
	dir, archive, dirty := t.TempDir(), t.TempDir(), uint64(0)
	for i := range 5 {
		write(t, filepath.Join(dir, fmt.Sprint(i)), fmt.Appendln(nil, i))
		dirty += unsynced(t, filepath.Join(dir, fmt.Sprint(i)))
	}
	if dirty == 0 {
		t.Skip("this file system does not tell")
	}
	cam, hub := newPair(t, brisk...)
	hub.startConsumer("archive", "--delete", "--", "cp", "--backup=numbered", "-t", archive)
	for _, file := range filesIn(dir) {
		cam.ctl("send", file, "--to", hub.name, "--wait")
		eventually(t, "the source is deleted", func() bool { return hub.holding("inbox") == 0 })
		if unsynced(t, filepath.Join(archive, filepath.Base(file))) > 0 {
			t.Errorf("the only copy of %s is in memory", filepath.Base(file))
		}
	}
}

// serve starts a server on a free port of the loopback, and returns its address.
func serve(t *testing.T, program string, args func(port string) []string) (address string) {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + program)
	}
	if err != nil {
		t.Skip(program + " is not installed")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address = free.Addr().String()
	check(t, free.Close())
	background(t, path, args(strings.TrimPrefix(address, "127.0.0.1:"))...)
	eventually(t, program+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// shipped runs one of the packaged programs, as a consumer would.
func shipped(program, path string, env ...string) error {
	cmd := exec.Command("../../packaging/consumers/"+program, path)
	cmd.Env, cmd.Stdin = append(os.Environ(), env...), strings.NewReader("{}\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func TestS3ProgramKeepsEachFileOnceOnARemoteWithoutHashes(t *testing.T) {
	t.Parallel()
	remote, inbox := t.TempDir(), filepath.Join(t.TempDir(), "inbox")
	address := serve(t, "rclone", func(port string) []string {
		return []string{"serve", "webdav", "--config", "", "--addr", "127.0.0.1:" + port, remote}
	})
	env := []string{"RCLONE_CONFIG=/dev/null", "RCLONE_CONFIG_STORE_TYPE=webdav", "RCLONE_CONFIG_STORE_URL=http://" + address, "S3_TARGET=store:pictures"}
	file := filepath.Join(inbox, "cam", "study", "-a 'b'.jpg")
	check(t, os.MkdirAll(filepath.Dir(file), 0o700))
	var want []string
	for _, step := range []struct{ content, argument string }{
		{"", file}, {"one", file}, {"two", file}, {"two", file}, {"six", filepath.Dir(file)}, {"six", filepath.Dir(file)},
	} {
		write(t, file, []byte(step.content))
		check(t, unix.Utimes(file, make([]unix.Timeval, 2))) // a camera without a clock
		check(t, shipped("s3", step.argument, env...))
		var got []string
		for _, path := range filesIn(filepath.Join(remote, "pictures", "cam", "study")) {
			got = append(got, string(read(t, path)))
		}
		want = slices.Compact(slices.Sorted(slices.Values(append(want, step.content))))
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("the remote has %q, want %q", got, want)
		}
	}
	for _, path := range []string{file, filepath.Dir(file)} {
		if shipped("s3", path, append(env, "S3_TARGET=unknown:pictures")...) == nil {
			t.Errorf("it succeeds with %s though nothing was copied", path)
		}
	}
}

func TestMQTTProgramFailsUnlessTheBrokerTookTheMessage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	address := serve(t, "mosquitto", func(port string) []string { //nolint:misspell // That is its name.
		write(t, filepath.Join(dir, "acl"), []byte("topic readwrite allowed\n"))
		// As root it would otherwise become a user who cannot read the list.
		write(t, filepath.Join(dir, "conf"), fmt.Appendf(nil, "user root\nlistener %s 127.0.0.1\nallow_anonymous true\nacl_file %s/acl\n", port, dir))
		return []string{"-c", filepath.Join(dir, "conf")}
	})
	check(t, shipped("mqtt", "file", "MQTT_URL=mqtt://"+address+"/allowed"))
	if err := shipped("mqtt", "file", "MQTT_URL=mqtt://"+address+"/denied"); !strings.Contains(fmt.Sprint(err), "Not authorized") {
		t.Errorf("a publish that the broker denies: %v", err)
	}
}

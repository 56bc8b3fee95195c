package unattended_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/edged/edged/internal/suite"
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

// dirtyPages returns how many of a file's pages a power cut would lose, if the kernel tells.
func dirtyPages(t *testing.T, path string) (n uint64, known bool) {
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	var pages unix.Cachestat_t
	err = unix.Cachestat(uint(file.Fd()), new(unix.CachestatRange), &pages, 0)
	return pages.Dirty + pages.Writeback, err == nil
}

func unsynced(t *testing.T, path string) uint64 {
	n, known := dirtyPages(t, path)
	if !known {
		t.Skip("this kernel does not tell")
	}
	return n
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
	suite.Slow(t)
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

func TestCopyProgramKeepsNamesTimesAndEarlierFiles(t *testing.T) {
	t.Parallel()
	target, inbox := t.TempDir(), filepath.Join(t.TempDir(), "inbox")
	for _, step := range []struct{ peer, content string }{{"north", "one"}, {"-south", "two"}, {"north", "six"}, {"north", "six"}} {
		file := filepath.Join(inbox, step.peer, "DCIM", "a 'b'.jpg")
		check(t, os.MkdirAll(filepath.Dir(file), 0o700))
		write(t, file, []byte(step.content))
		check(t, unix.Utimes(file, []unix.Timeval{{Sec: 1e9}, {Sec: 1e9}}))
		check(t, shipped("copy", filepath.Dir(file), "COPY_TARGET="+target))
		if shipped("copy", file, "COPY_TARGET="+target+"/unmounted") == nil {
			t.Error("it succeeds without its folder")
		}
	}
	var got []string
	for _, path := range filesIn(target) {
		info, err := os.Stat(path)
		check(t, err)
		got = append(got, fmt.Sprint(strings.TrimPrefix(path, target), " ", string(read(t, path)), " ", info.ModTime().Unix()))
	}
	want := []string{"/-south/DCIM/a 'b'.jpg two 1000000000", "/north/DCIM/a 'b'.jpg six 1000000000", "/north/DCIM/a 'b'.jpg.~1~ one 1000000000"}
	if !slices.Equal(got, want) {
		t.Errorf("the folder has %q", got)
	}
}

// recordingServer serves h, and returns the requests so far.
func recordingServer(t *testing.T, h http.HandlerFunc) (url string, requests func() []string) {
	var mu sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.Method+" "+r.RequestURI)
		h(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestWebhookProgramTakesItsURLAsItIs(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	url, requests := recordingServer(t, func(http.ResponseWriter, *http.Request) {})
	const path = "/hook?tags[]=a&to={b,c}&n=[1-2]"
	if err := shipped("webhook", "batch", "WEBHOOK_URL="+url+path, "no_proxy=*"); err != nil || !slices.Equal(requests(), []string{"POST " + path}) {
		t.Errorf("it asked for %q (%v)", requests(), err)
	}
}

func TestS3ProgramNeedsNoRightToCreateBuckets(t *testing.T) {
	t.Parallel()
	need(t, "rclone")
	stored := false
	url, requests := recordingServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.URL.Path != "/pictures/cam/a" && r.Method == http.MethodGet:
			_, _ = io.WriteString(w, "<ListBucketResult></ListBucketResult>")
		case r.URL.Path != "/pictures/cam/a":
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodPut:
			stored = true
		case stored:
			w.Header().Set("Content-Length", "1")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	file := filepath.Join(t.TempDir(), "inbox", "cam", "a")
	check(t, os.MkdirAll(filepath.Dir(file), 0o700))
	write(t, file, []byte("a"))
	err := shipped("s3", file, "RCLONE_CONFIG=/dev/null", "S3_TARGET=store:pictures", "RCLONE_CONFIG_STORE_TYPE=s3", "RCLONE_CONFIG_STORE_PROVIDER=Other",
		"RCLONE_CONFIG_STORE_ENDPOINT="+url, "RCLONE_CONFIG_STORE_ACCESS_KEY_ID=a", "RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY=b", "AWS_CA_BUNDLE=", "no_proxy=*")
	if err != nil || !slices.ContainsFunc(requests(), func(r string) bool { return strings.HasPrefix(r, "PUT /pictures/cam/a") }) {
		t.Errorf("it asked for %q (%v)", requests(), err)
	}
}

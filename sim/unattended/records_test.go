package unattended_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/codec"
)

var recorder = flag.String("recorder", "", "write testdata/records-v1 with the edged and edgectl 0.1.0 in this `folder`")

// testdata/records-v1 holds what 0.1.0 wrote for a node with two peers, of
// which one is evicted, a watch, a site model, a delivery and an arrival:
// its data folder, a backup, the delivery's receipt, and what edgectl showed.
const recordsV1 = "testdata/records-v1"

// records returns the parts of edgectl's lists that a data folder must keep, by command.
func (d *daemon) records() map[string]string {
	d.t.Helper()
	all := map[string]string{}
	for command, fields := range map[string][]string{
		"peer list":     {"name", "id"},
		"watch list":    {"dir", "to", "delete"},
		"queue history": {"id", "name", "peer", "sha256", "wire_bytes"},
		"inbox":         {"seq", "name", "peer", "sha256"},
		"model list":    {"id", "peers"},
	} {
		var rows [][]any
		for _, l := range d.ctl(strings.Fields(command)...) {
			var row []any
			for _, field := range fields {
				row = append(row, l[field])
			}
			if l["embedded"] != true {
				rows = append(rows, append(row, l["state"] == "evicted"))
			}
		}
		text, err := json.Marshal(rows)
		check(d.t, err)
		all[command] = string(text)
	}
	return all
}

func (d *daemon) shows(want map[string]string, except ...string) {
	d.t.Helper()
	for command, got := range d.records() {
		if !strings.Contains(strings.Join(except, ","), command) && (got != want[command] || got == "null") {
			d.t.Errorf("%s shows %s, want %s", command, got, want[command])
		}
	}
}

// exportsReceipt checks that the node still has the proof of its last delivery.
func (d *daemon) exportsReceipt() []byte {
	d.t.Helper()
	history, file := d.ctl("queue", "history"), filepath.Join(d.t.TempDir(), "receipt")
	if len(history) == 0 {
		d.t.Fatal("the history is empty")
	}
	d.ctl("receipt", "export", history[0]["id"].(string), "-o", file)
	d.ctl("receipt", "verify", file)
	return read(d.t, file)
}

func TestRecordsOfVersion1OpenWhole(t *testing.T) {
	t.Parallel()
	if *recorder != "" {
		recordV1(t)
	}
	fixture := func(name string) string { return filepath.Join(recordsV1, name) }
	var want map[string]string
	check(t, json.Unmarshal(read(t, fixture("shown.json")), &want))
	unpack := func(t *testing.T) *daemon {
		t.Helper()
		d := newDaemon(t, "cam")
		check(t, os.CopyFS(d.dir, os.DirFS(fixture("cam"))))
		z, err := gzip.NewReader(bytes.NewReader(read(t, fixture("edged.db.gz"))))
		check(t, err)
		content, err := io.ReadAll(z)
		check(t, err)
		write(t, d.path("edged.db"), content)
		d.id = strings.TrimSpace(string(read(t, d.path("id"))))
		return d
	}
	t.Run("the data folder and the receipt", func(t *testing.T) {
		d := unpack(t)
		for range 2 {
			d.restart()
			d.shows(want)
		}
		d.ctl("receipt", "verify", fixture("receipt"), fixture("delivered.pgm"), "--signer", d.peer("hub")["id"].(string))
		if !bytes.Equal(d.exportsReceipt(), read(t, fixture("receipt"))) || !bytes.HasPrefix(read(t, d.path("edged.copy")), []byte("edged records v2\n")) {
			t.Error("want the same receipt, and a folder of version 2")
		}
	})
	t.Run("the data folder with both files damaged", func(t *testing.T) {
		d := unpack(t)
		d.spoil("edged.db", "bytes_out")
		d.spoil("edged.copy", "a liar")
		d.start()
		d.shows(want)
	})
	t.Run("the backup", func(t *testing.T) {
		d := newDaemon(t, "cam")
		d.id = d.ctl("restore", fixture("backup"))[0]["id"].(string)
		d.start()
		d.shows(want, "queue history", "inbox", "model list") // 0.1.0 left those out
	})
}

// furnished returns a running node with the records that recordsV1 describes.
func furnished(t *testing.T, delivered, watched string) (cam, hub *daemon) {
	t.Helper()
	cam, hub = newPair(t)
	write(t, delivered, newLedger(t).picture(32))
	cam.ctl("send", "--wait", "--to", "hub", delivered)
	hub.ctl("send", "--wait", "--to", "cam", delivered)
	liar := newDaemon(t, "liar")
	liar.start()
	cam.ctl("peer", "add", "liar", liar.id)
	cam.ctl("peer", "evict", "liar", "--reason", "a liar")
	cam.ctl("watch", "add", watched, "--to", "hub", "--delete")
	model := filepath.Join(t.TempDir(), "model")
	write(t, model, sparseModel(t))
	cam.ctl("model", "add", model)
	return cam, hub
}

// sparseModel returns the embedded model with zeros wherever they are valid, so that it takes little room in testdata.
func sparseModel(t *testing.T) []byte {
	t.Helper()
	model := read(t, "../../codec/embedded.model")
	for chunk := range slices.Chunk(model, 16<<10) {
		saved := bytes.Clone(chunk)
		clear(chunk)
		if _, err := codec.ParseModel(model); err != nil {
			copy(chunk, saved)
		}
	}
	return model
}

func recordV1(t *testing.T) {
	t.Helper()
	defer func(ours string) { bin = ours }(bin)
	bin = *recorder
	fixture := func(name string) string { return filepath.Join(recordsV1, name) }
	check(t, os.MkdirAll(recordsV1, 0o750))
	cam, _ := furnished(t, fixture("delivered.pgm"), tempDir(t))
	shown, err := json.MarshalIndent(cam.records(), "", "  ")
	check(t, err)
	write(t, fixture("shown.json"), shown)
	write(t, fixture("receipt"), cam.exportsReceipt())
	cam.ctl("backup", fixture("backup"))
	cam.signal(syscall.SIGTERM)
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err = z.Write(read(t, cam.path("edged.db")))
	check(t, err)
	check(t, z.Close())
	write(t, fixture("edged.db.gz"), packed.Bytes())
	check(t, os.Remove(cam.path("edged.db")))
	check(t, os.Remove(cam.path("edged.toml")))
	check(t, os.CopyFS(fixture("cam"), os.DirFS(cam.dir)))
}

// spoil damages each occurrence of text in one of the daemon's files.
func (d *daemon) spoil(name, text string) {
	d.t.Helper()
	content := read(d.t, d.path(name))
	if !bytes.Contains(content, []byte(text)) {
		d.t.Fatalf("%s does not hold %q", name, text)
	}
	write(d.t, d.path(name), bytes.ReplaceAll(content, []byte(text), []byte("?"+text[1:])))
}

func TestRepairKeepsWhatIsIntactAndSaysWhatIsNot(t *testing.T) {
	t.Parallel()
	cam, _ := furnished(t, filepath.Join(t.TempDir(), "a.pgm"), t.TempDir())
	want, doomed := cam.records(), filepath.Join(t.TempDir(), "doomed")
	write(t, doomed, []byte("x"))
	cam.ctl("send", "--wait", "--to", "hub", doomed)
	cam.signal(syscall.SIGTERM)
	cam.spoil("edged.db", `"doomed"`)
	cam.spoil("edged.copy", "a liar")
	problems := func() string {
		text, err := json.Marshal(cam.ctl("status")[0]["problems"])
		check(t, err)
		return string(text)
	}
	for range 2 {
		cam.restart()
		if cam.shows(want); !strings.Contains(problems(), "in: history") {
			t.Fatalf("the problems are %s", problems())
		}
	}
	cam.ctl("repair", "dismiss")
	if strings.Contains(problems(), "repair") {
		t.Errorf("the problems are still %s", problems())
	}
}

func TestBackupHoldsReceiptsAndModels(t *testing.T) {
	t.Parallel()
	old, _ := furnished(t, filepath.Join(t.TempDir(), "a.pgm"), t.TempDir())
	backup, want, receipt := filepath.Join(t.TempDir(), "backup"), old.records(), old.exportsReceipt()
	old.ctl("backup", backup)
	old.kill()
	d := newDaemon(t, "cam")
	d.ctl("restore", backup)
	d.start()
	if d.shows(want, "inbox"); !bytes.Equal(d.exportsReceipt(), receipt) {
		t.Error("the receipt differs")
	}
}

func TestHangupIsLoggedAndOddNameAndTimeAreKept(t *testing.T) {
	t.Parallel()
	cam, hub := newPair(t)
	check(t, cam.process.Signal(syscall.SIGHUP))
	eventually(t, "the signal has had its effect", func() bool { return cam.dead() || bytes.Contains(cam.log(), []byte("SIGHUP")) })
	if cam.dead() {
		t.Error("SIGHUP ended the daemon")
		cam.start()
	}
	file := filepath.Join(t.TempDir(), "caf\xe9.jpg")
	if err := os.WriteFile(file, []byte("x"), 0o600); err != nil {
		t.Skip("this file system takes only UTF-8:", err)
	}
	check(t, os.Chtimes(file, time.Time{}, time.Unix(0, 0)))
	cam.ctl("send", "--wait", "--to", "hub", file)
	info, err := os.Stat(hub.path("inbox/cam/caf%E9.jpg"))
	if check(t, err); info.ModTime().Unix() != 0 {
		t.Errorf("a modification time of 0 became %v", info.ModTime())
	}
}

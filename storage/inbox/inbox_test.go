package inbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/durable/faults"
	"github.com/edged/edged/storage/db"
)

var (
	cam      = identity.ID{1}
	modified = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, fsys *durable.FS, opts Options) *Inbox {
	t.Helper()
	d, err := db.Open(dir, db.Options{FS: fsys})
	check(t, err)
	t.Cleanup(func() { d.Close() })
	in, err := Open(d, opts)
	check(t, err)
	return in
}

func restart(t *testing.T, in *Inbox, loseDatabase bool) *Inbox {
	t.Helper()
	check(t, in.db.Close())
	if loseDatabase {
		check(t, os.Remove(filepath.Join(in.db.Dir(), "edged.db")))
	}
	return open(t, in.db.Dir(), in.fs, in.opts)
}

// receive does what a receiver does with a transfer, new or repeated.
func receive(in *Inbox, counter, floor uint64, name, content string) error {
	t := Transfer{Peer: cam, Epoch: 9, Counter: counter}
	want := fmt.Sprint("receipt ", counter)
	if receipt, err := in.Receipt(t); err != nil || receipt != nil && string(receipt.Body) == want {
		return err
	}
	s, err := in.Stage(t, int64(len(content)), int64(len(content)))
	if err != nil {
		return err
	}
	defer s.Close()
	if _, err := io.WriteString(s, content); err != nil {
		return err
	}
	if _, err := s.Finish(); err != nil {
		return err
	}
	_, err = s.Commit(Delivery{Arrival: Arrival{PeerName: "cam", Name: name, ModTime: modified}, Receipt: []byte(want), Settled: []Range{{0, floor}}})
	return err
}

// files returns the content of each regular file under dir.
func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(rel string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, rel))
		all[rel] = string(content)
		return err
	}))
	return all
}

// holds checks that the inbox has and lists exactly these contents, and nothing is left staged.
func holds(t *testing.T, in *Inbox, want ...string) {
	t.Helper()
	onDisk := files(t, in.dir)
	var listed []string
	for a, err := range in.Arrivals(0) {
		check(t, err)
		listed = append(listed, onDisk[a.Path])
	}
	slices.Sort(listed)
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(maps.Values(onDisk)), want) || !slices.Equal(listed, want) {
		t.Fatalf("the inbox holds %q and lists %q, want %q", onDisk, listed, want)
	}
	if staged := files(t, in.staging); len(staged) > 0 {
		t.Fatalf("still staged: %q", staged)
	}
}

func TestFailureAtEachWriteDeliversOnce(t *testing.T) {
	for _, then := range []string{"retry", "restart", "lose the database"} {
		t.Run(then, func(t *testing.T) {
			faults.Each(t, func(t *testing.T, p *faults.Plan) {
				in := open(t, t.TempDir(), p.FS, Options{})
				p.Arm()
				err := receive(in, 1, 1, "day/a.jpg", "whole")
				p.Disarm()
				if got := files(t, in.dir); got["cam/day/a.jpg"] != "whole" && (err == nil || len(got) > 0) {
					t.Fatalf("the inbox holds %q after %v", got, err)
				}
				if then != "retry" {
					in = restart(t, in, false) // mends a second copy that fell behind
					in = restart(t, in, then != "restart")
				}
				check(t, receive(in, 1, 1, "day/a.jpg", "whole"))
				holds(t, in, "whole")
				if info, err := os.Stat(in.path("cam/day/a.jpg")); err != nil || !info.ModTime().Equal(modified) {
					t.Errorf("the modification time was not kept: %v", err)
				}
			})
		})
	}
}

// No kill can show a missing sync, so their order is held here.
func TestEachStepIsSyncedBeforeTheNextReliesOnIt(t *testing.T) {
	dir := t.TempDir()
	var steps []string
	in := open(t, dir, faults.New(func(op durable.Op, path string) error {
		if op == durable.Sync || op == durable.SyncDir || op == durable.Rename {
			steps = append(steps, string(op)+" "+strings.TrimPrefix(path, dir+"/"))
		}
		return nil
	}), Options{})
	steps = nil
	check(t, receive(in, 1, 1, "a", "a"))
	want := []string{
		"sync staging/" + Transfer{cam, 9, 1}.fileName(), "sync folder staging", "sync folder inbox",
		"sync edged.db", "sync edged.copy", "rename inbox/cam/a", "sync folder inbox/cam",
	}
	if !slices.Equal(steps, want) {
		t.Errorf("got %q, want %q", steps, want)
	}
}

// A sender retries until it is answered, through random failures and restarts,
// while a consumer takes files away. Each file must be seen exactly once.
func TestAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	failing := false
	in := open(t, t.TempDir(), faults.New(func(durable.Op, string) error {
		if failing && random.IntN(15) == 0 {
			return syscall.EIO
		}
		return nil
	}), Options{})
	var unsettled []uint64
	seen := map[string]int{}
	const total = 80
	for next := uint64(1); next <= total || len(unsettled) > 0; {
		if next <= total && len(unsettled) < 4 {
			unsettled = append(unsettled, next)
			next++
		}
		i := random.IntN(len(unsettled))
		failing = true
		err := receive(in, unsettled[i], unsettled[0], []string{"a", "A", "a/b"}[unsettled[i]%3], fmt.Sprint(unsettled[i]))
		failing = false
		if err == nil && random.IntN(4) > 0 { // else the receipt is lost on its way
			unsettled = slices.Delete(unsettled, i, i+1)
		}
		if random.IntN(10) == 0 {
			in = restart(t, in, false)
		}
		if random.IntN(3) == 0 || len(unsettled) == 0 {
			for rel, content := range files(t, in.dir) {
				seen[content]++
				check(t, os.Remove(in.path(rel)))
			}
		}
	}
	for n := 1; n <= total; n++ {
		if times := seen[fmt.Sprint(n)]; times != 1 {
			t.Errorf("file %d arrived %d times", n, times)
		}
	}
}

func TestFloorPrunesAndRefuses(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	check(t, errors.Join(receive(in, 1, 1, "a", "1"), receive(in, 2, 1, "b", "2"), receive(in, 3, 2, "c", "3")))
	in = restart(t, in, true)
	if err := receive(in, 1, 1, "a", "1"); !errors.Is(err, ErrSettled) {
		t.Errorf("below the floor: %v", err)
	}
	check(t, receive(in, 2, 1, "b", "2"))
	holds(t, in, "1", "2", "3")
	check(t, in.db.View(func(tx *db.Tx) error {
		if tx.Get(receipts, Transfer{cam, 9, 1}.key()) != nil {
			t.Error("the receipt below the floor was kept")
		}
		return nil
	}))
	if receipt, err := in.Receipt(Transfer{cam, 10, 1}); receipt != nil || err != nil {
		t.Errorf("another epoch: %v, %v", receipt, err)
	}
}

func TestAwkwardNamesStayInsideAndOverwriteNothing(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	outside := t.TempDir()
	check(t, errors.Join(os.Mkdir(in.path("cam"), 0o700), os.Symlink(outside, in.path("cam/link"))))
	long := strings.Repeat("é", 300) + ".jpg"
	names := []string{
		"IMG_0001.JPG", "IMG_0001.JPG", "img_0001.jpg", "caf\u00e9", "cafe\u0301", "../x", "../../../x", "/etc/x", "a/../../x",
		"", ".", "..", "/", "a\x00b", "\x1b[2J\n", "\xff\xfe", long, long, strings.Repeat("d/", 3000) + "f",
		"file", "file/below", "file/beside", "dir/below", "dir", "link", "link/x",
	}
	var want []string
	for i, name := range names {
		want = append(want, fmt.Sprint(i))
		check(t, receive(in, uint64(i), 0, name, want[i]))
	}
	holds(t, in, want...)
	got := files(t, in.dir)
	for rel := range got {
		if !strings.HasPrefix(rel, "cam/") || strings.ContainsAny(rel, "\x1b\n") {
			t.Errorf("stored as %q", rel)
		}
	}
	for _, rel := range []string{"IMG_0001.JPG", "IMG_0001~2.JPG", "__/x", "%FF%FE", "file~1/below", "file~1/beside", "link~1/x"} {
		if got["cam/"+rel] == "" {
			t.Errorf("nothing is stored as %s", rel)
		}
	}
}

func TestNameThatTheDiskRefuses(t *testing.T) {
	in := open(t, t.TempDir(), faults.New(func(_ durable.Op, path string) error {
		if strings.ContainsAny(path, ":?") { // as FAT does
			return syscall.EINVAL
		}
		return nil
	}), Options{})
	check(t, errors.Join(receive(in, 1, 1, "12:30.jpg", "1"), receive(in, 2, 1, "why?/a.jpg", "2")))
	holds(t, in, "1", "2")
	if got := files(t, in.dir); got["cam/12%3A30.jpg"] != "1" || got["cam/why%3F/a.jpg"] != "2" {
		t.Errorf("stored as %q", got)
	}
}

func TestFollowerSeesConcurrentArrivalsOnceAndInOrder(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	const total = 300
	var counter atomic.Uint64
	var wg sync.WaitGroup
	defer wg.Wait()
	for range 30 {
		wg.Go(func() {
			for n := counter.Add(1); n <= total; n = counter.Add(1) {
				if err := receive(in, n, 0, "snapshot.jpg", fmt.Sprint(n)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	seen, last := map[string]bool{}, uint64(0)
	for a, err := range in.Follow(ctx, 0) {
		check(t, err)
		content, err := os.ReadFile(in.path(a.Path))
		if err != nil || seen[string(content)] || a.Seq <= last {
			t.Fatalf("arrival %d after %d holds %q: %v", a.Seq, last, content, err)
		}
		if seen[string(content)], last = true, a.Seq; len(seen) == total {
			break
		}
	}
	latest, err := in.Latest(2)
	if a, getErr := in.Get(last); err != nil || getErr != nil || len(latest) != 2 || !reflect.DeepEqual(latest[1], a) {
		t.Errorf("the latest are %v: %v, %v", latest, err, getErr)
	}
}

func TestQuotaFreesUpWhenFilesLeave(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{Quota: 10})
	check(t, receive(in, 1, 1, "a", "123456"))
	if err := receive(in, 2, 1, "b", "12345"); !errors.Is(err, durable.ErrFull) {
		t.Fatalf("over the quota: %v", err)
	}
	other, err := in.Stage(Transfer{Peer: identity.ID{2}}, 10, 10)
	check(t, err)
	if _, err := other.Write(make([]byte, 11)); err == nil {
		t.Error("wrote more than announced")
	}
	if _, err := in.Stage(Transfer{Peer: identity.ID{2}, Counter: 1}, 1, 1); !errors.Is(err, durable.ErrFull) {
		t.Errorf("staged files must count: %v", err)
	}
	check(t, errors.Join(other.Close(), os.RemoveAll(in.dir)))
	in.lastSweep = time.Time{}
	check(t, receive(in, 2, 1, "b", "12345"))
	holds(t, in, "12345")
}

func TestTransfersThatCannotAllFinishAreNotAllBegun(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	var disk syscall.Statfs_t
	check(t, syscall.Statfs(in.dir, &disk))
	third := int64(disk.Bavail) * int64(disk.Bsize) / 3 //nolint:unconvert // The types differ between systems.
	first, err := in.Stage(Transfer{Peer: cam}, 2*third, 2*third)
	check(t, err)
	if _, err := in.Stage(Transfer{Peer: identity.ID{2}}, 2*third, 2*third); !errors.Is(err, durable.ErrFull) {
		t.Errorf("four thirds of the disk: %v", err)
	}
	check(t, first.Close())
	second, err := in.Stage(Transfer{Peer: identity.ID{2}}, 2*third, 2*third)
	check(t, err)
	check(t, second.Close())
}

func TestRetentionGoesByArrivalWhateverTheClockSays(t *testing.T) {
	years := []int{2030, 1970, 99999, 2001, 1970}
	in := open(t, t.TempDir(), nil, Options{MaxBytes: 35, Now: func() time.Time {
		defer func() { years = append(years[1:], years[0]) }()
		return time.Date(years[0], 1, 1, 0, 0, 0, 0, time.UTC)
	}})
	content := func(n uint64) string { return fmt.Sprintf("%010d", n) }
	for n := range uint64(5) {
		check(t, receive(in, n, 0, fmt.Sprint(n, "/f"), content(n)))
	}
	holds(t, in, content(2), content(3), content(4))
	if _, err := os.Stat(in.path("cam/0")); err == nil {
		t.Error("an empty folder was left")
	}
	// A file that a consumer took makes room, though nobody told the inbox.
	check(t, errors.Join(os.Remove(in.path("cam/4/f")), receive(in, 5, 0, "f", content(5))))
	holds(t, in, content(2), content(3), content(5))
	big := strings.Repeat("x", 100)
	check(t, receive(in, 6, 0, "big", big))
	holds(t, in, big)
}

func TestRemove(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{})
	for i, name := range []string{"a", "day/b", "day/c", "day2"} {
		check(t, receive(in, uint64(i), 0, name, name))
	}
	check(t, os.Symlink(in.db.Dir(), in.path("cam/link")))
	for _, name := range []string{"", ".", "../id", "cam/../../id", filepath.Join(in.db.Dir(), "id"), "cam/link/id", "cam/none"} {
		if n, err := in.Remove(name); err == nil || n > 0 {
			t.Errorf("Remove(%q) = %d, %v", name, n, err)
		}
	}
	for name, want := range map[string]int{"cam/day/": 2, in.path("cam/a"): 1} {
		if n, err := in.Remove(name); err != nil || n != want {
			t.Errorf("Remove(%q) = %d, %v", name, n, err)
		}
	}
	holds(t, in, "day2")
	if count, bytes, err := in.Totals(); count != 1 || bytes != 4 || err != nil {
		t.Errorf("totals: %d files, %d bytes, %v", count, bytes, err)
	}
}

func TestPartialsResumeAndGiveWay(t *testing.T) {
	in := open(t, t.TempDir(), nil, Options{PartialQuota: 10})
	partial := func(counter uint64) *Partial {
		p, err := in.Partial(Transfer{cam, 9, counter})
		check(t, err)
		return p
	}
	first := partial(1)
	check(t, errors.Join(first.Append([]byte("abcdef")), first.Truncate(4), first.Close()))
	in = restart(t, in, false)
	first = partial(1)
	check(t, first.Append([]byte("xy")))
	if got, _ := io.ReadAll(io.NewSectionReader(first, 0, first.Size())); string(got) != "abcdxy" {
		t.Errorf("resumed as %q", got)
	}
	second := partial(2)
	if err := second.Append([]byte("12345")); !errors.Is(err, durable.ErrFull) {
		t.Errorf("over the quota: %v", err)
	}
	check(t, errors.Join(first.Close(), second.Append([]byte("12345")), second.Close()))
	if got := files(t, in.partials.dir); len(got) != 1 {
		t.Errorf("the closed file must give way: %q", got)
	}
	check(t, receive(in, 3, 3, "a", "a"))
	if got := files(t, in.partials.dir); len(got) != 0 {
		t.Errorf("below the floor: %q", got)
	}
}

func TestGroupAccessReachesOnlyTheInbox(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	for _, group := range []bool{false, true} {
		in := open(t, t.TempDir(), nil, Options{GroupAccess: group})
		check(t, receive(in, 1, 1, "a", "a"))
		want := map[string]bool{"inbox": group, "inbox/cam": true, "inbox/cam/a": true, "staging": false, "partial": false, "edged.db": false, "edged.copy": false}
		for name, readable := range want {
			info, err := os.Stat(filepath.Join(in.db.Dir(), name))
			check(t, err)
			if mode := info.Mode(); (mode&0o040 != 0) != readable || mode&0o027 != 0 {
				t.Errorf("with group access %v, %s has mode %v", group, name, mode)
			}
		}
	}
}

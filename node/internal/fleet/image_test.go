package fleet_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/storage/db"
)

// flash starts a camera from a card image that has a token.
func (w *world) flash(token, folder string) *camera {
	path := filepath.Join(w.t.TempDir(), "edged.token")
	must(w.t, os.WriteFile(path, []byte(token+"\n"), 0o600))
	w.config.JoinTokenFile, w.config.Managed = path, []string{folder}
	defer func() { w.config.JoinTokenFile, w.config.Managed = "", nil }()
	return &camera{gateway: w.gateway("flashed"), folder: folder, shot: map[string][]byte{}}
}

func (g *gateway) joined() {
	g.t.Helper()
	eventually(g.t, g.name+" has joined, and removed its token", func() bool {
		_, err := os.Stat(g.opt.Config.JoinTokenFile)
		return errors.Is(err, fs.ErrNotExist) && g.status().Roster.Member(g.id) != nil
	})
}

func (w *world) usesLeft() (left int) {
	list, err := w.owner.Fleet().Invitations()
	must(w.t, err)
	for _, i := range list {
		left += i.Uses - i.Used
	}
	return left
}

func TestFortyCamerasBootFromOneImageWhileTheOwnerIsOff(t *testing.T) {
	suite.Slow(t)
	const forty = 40
	w := newSite(t)
	hub, folder := w.member("hub", "hubs"), filepath.Join(t.TempDir(), "card")
	token := w.invite("cam", fleet.Settings{Groups: []string{"cameras"}, Uses: forty})
	w.configure("@cameras", "[[watch]]\npath = %q\nto = 'any@hubs'", folder)
	w.owner.stop()

	// The cameras share this machine, and so the folder. Its picture is taken before any has joined.
	must(t, os.Mkdir(folder, 0o700))
	must(t, os.WriteFile(filepath.Join(folder, "first.dat"), noise(1, 2000), 0o600))
	w.config.RetryMax, w.config.WatchRescan = 3*w.config.RetryMax, 10*w.config.WatchRescan
	cameras, want := make([]*camera, forty), map[string][]byte{}
	for i := range cameras {
		cameras[i] = w.flash(token, folder)
		want["cam-"+cameras[i].id.Short()+"/card/first.dat"] = noise(1, 2000)
	}
	if flushed, err := cameras[0].Flush(t.Context()); err != nil || len(flushed.Waiting) > 0 || !strings.Contains(fmt.Sprint(flushed.Left), "has yet to join") {
		t.Errorf("a camera that sleeps is told %v, %v", flushed, err)
	}
	cameras[0].stop()

	w.owner.start()
	cameras[0].start()
	for _, c := range cameras {
		c.joined()
	}
	eventually(t, "each has delivered its picture", func() bool { files, _, _ := hub.Inbox().Totals(); return files == forty })
	hub.holds(want)
	w.awaitSettings("@cameras", settings.Applied)

	w.flash(token, folder).reports("all 40 uses of the token are spent")
	if left := w.usesLeft(); left != 0 {
		t.Errorf("%d uses are left", left)
	}
}

func TestWithdrawnTokenEnrolsNobodyEvenAfterARestore(t *testing.T) {
	w := newSite(t)
	token := w.invite("cam", fleet.Settings{Groups: []string{"cameras"}, Uses: 3})
	var backup bytes.Buffer
	must(t, w.owner.DB().Backup(&backup))
	restore := func() {
		version := w.owner.status().Roster.Version()
		w.change()(w.owner.Fleet().SetWitnesses(t.Context(), nil)) // which returns once the broker has all
		w.owner.stop()
		_, err := db.Restore(w.owner.opt.Dir, bytes.NewReader(backup.Bytes()), db.Options{})
		must(t, err)
		w.owner.start()
		eventually(t, "the owner has caught up", func() bool { return w.owner.status().Roster.Version() > version })
	}
	first := w.flash(token, t.TempDir())
	first.joined()
	if restore(); w.usesLeft() != 2 {
		t.Errorf("%d uses are left", w.usesLeft())
	}

	// One that has left does not come back by itself, though its token cannot be removed.
	must(t, first.Fleet().Leave(false))
	first.stop()
	must(t, os.WriteFile(first.opt.Config.JoinTokenFile, []byte(token), 0o600))
	first.start()
	first.reports("and has left")
	w.change()(w.owner.Fleet().Remove(t.Context(), "cam-"+first.id.Short()))
	refused(t, first.join(token), "has been used")

	w.change()(w.owner.Fleet().Remove(t.Context(), "cam"))
	restore()
	late := w.flash(token, t.TempDir())
	late.reports("withdrawn or replaced")
	must(t, os.WriteFile(late.opt.Config.JoinTokenFile, []byte(w.invite("cam", fleet.Settings{Uses: 1})), 0o600))
	late.Fleet().Hurry()
	late.joined()

	late.stop()
	must(t, os.WriteFile(late.opt.Config.JoinTokenFile, []byte(token), 0o600))
	late.start()
	late.logs("run `edgectl fleet leave` and restart")
}

func TestImageThatWasMadeAfterAStartIsFoundOut(t *testing.T) {
	w := newSite(t)
	token := w.invite("cam", fleet.Settings{Groups: []string{"cameras"}, Uses: 3})
	w.owner.stop()
	first, second := w.flash(token, t.TempDir()), w.flash(token, t.TempDir())
	first.stop()
	second.stop()
	copyFiles(t, second.opt.Dir, first.opt.Dir, false)
	w.owner.start()
	first.opt.Board, second.opt.Board = "one", "another"
	first.start()
	first.joined()
	w.awaitHealth(first.gateway, "reports", func(h monitor.Gateway) bool { return h.Report != nil })
	second.start()
	second.reports("its data folder is a copy")
	w.owner.reports("their cards are copies")
	if w.usesLeft() != 2 {
		t.Errorf("%d uses are left", w.usesLeft())
	}

	// An image that was made after joining.
	first.stop()
	second.stop()
	copyFiles(t, second.opt.Dir, first.opt.Dir, false)
	second.start()
	w.awaitProblem(second.gateway, "on another board")
	must(t, second.DismissRepair())
	second.stop()
	if second.start(); strings.Contains(fmt.Sprint(second.Health().List()), "another board") {
		t.Error("the report outlasts its dismissal")
	}
}

func TestRenamedMemberKeepsItsQueueAndItsSettings(t *testing.T) {
	w := newSite(t)
	hub, a, b := w.member("hub", "hubs"), w.member("a", "cameras"), w.member("b", "cameras")
	w.invite("invited", fleet.Settings{})
	w.configure("a", `allowance = "77 MB"`)
	w.settle(hub)
	hub.stop()
	job := a.send(hub, "picture", noise(1, 2000))
	rename := func(from, to string) error {
		_, err := w.owner.Fleet().Set(t.Context(), from, fleet.Settings{Name: &to})
		return err
	}
	for _, bad := range []string{"B", "invited", "", "../up", hub.id.String()} {
		if rename("a", bad) == nil {
			t.Fatalf("a is now %q", bad)
		}
	}
	// The hub sleeps while two swap their names.
	must(t, errors.Join(rename("a", "c"), rename("b", "a"), rename("c", "b"), rename("hub", "store")))
	hub.start()
	reaches(t, job, outbox.Delivered)
	hub.holds(map[string][]byte{"b/picture": noise(1, 2000)})
	w.settle(a, hub)
	if names := []string{hub.peer(a).Name, hub.peer(b).Name, a.peer(hub).Name}; !slices.Equal(names, []string{"b", "a", "store"}) {
		t.Errorf("the peers are called %v", names)
	}
	w.awaitSettings("b", settings.Applied)
	if a.Allowance().Status().Limit != 77e6 || b.Allowance().Status().Limit != 0 {
		t.Error("the settings have not followed their member")
	}
}

func TestRenamedReplacementStillGetsWhatIsForItsPredecessor(t *testing.T) {
	w := newSite(t)
	old, cam := w.member("hub", "hubs"), w.member("cam", "cameras")
	w.settle(cam)
	old.stop()
	w.change(cam)(w.owner.Fleet().Remove(t.Context(), "hub"))
	heir := w.member("hub", "hubs")
	w.change(cam)(w.owner.Fleet().Set(t.Context(), "hub", fleet.Settings{Name: new("store")}))
	// A watch keeps the ID of the peer that it was added for.
	eventually(t, "the old hub's ID stands for the new one", func() bool {
		ids, err := cam.Targets().Resolve(old.id.String())
		return err == nil && ids[0] == heir.id
	})
}

package fleet_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/suite"
	"github.com/edged/edged/node/delivery"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/fleet/roster"
	"github.com/edged/edged/node/internal/outbox"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

var camerasToHubs = roster.Rule{From: "cameras", To: "hubs"}

// newSite is a world in which cameras may send to hubs, and files settle at once.
func newSite(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, 1)
	w.config.WatchSettle, w.config.WatchRescan, w.config.RetryMax = 10*time.Millisecond, time.Second, time.Second
	w.config.Heartbeat, w.config.QuietAfter = 30*time.Second, 5*time.Second
	w.change()(w.owner.Fleet().Allow(t.Context(), camerasToHubs))
	return w
}

// A camera is a gateway whose owner may watch one folder.
type camera struct {
	*gateway
	folder string
	shot   map[string][]byte // by its path in a hub's inbox
}

func (w *world) camera(name string) *camera {
	c := &camera{folder: filepath.Join(w.t.TempDir(), "card"), shot: map[string][]byte{}}
	must(w.t, os.Mkdir(c.folder, 0o700))
	w.config.Managed = []string{c.folder}
	c.gateway = w.gateway(name)
	w.config.Managed = nil
	must(w.t, c.join(w.invite(name, fleet.Settings{Groups: []string{"cameras"}})))
	return c
}

func (c *camera) shoot() {
	name := fmt.Sprint(len(c.shot), ".dat")
	content := noise(byte(len(c.shot)), 2000)
	must(c.t, os.WriteFile(filepath.Join(c.folder, name), content, 0o600))
	c.shot[c.name+"/card/"+name] = content
}

// cleared waits until all that the camera has shot is delivered and deleted.
func (c *camera) cleared() {
	c.t.Helper()
	eventually(c.t, c.name+"'s card is empty", func() bool {
		left, _ := os.ReadDir(c.folder)
		return len(left) == 0 && len(c.Outbox().List()) == 0
	})
}

func (c *camera) relayed(files int) {
	c.t.Helper()
	eventually(c.t, c.name+"'s files are with the relay", func() bool {
		list := c.Outbox().List()
		return len(list) == files && !slices.ContainsFunc(list, func(s outbox.Status) bool { return s.State != outbox.Relayed })
	})
}

func (w *world) configure(target, format string, args ...any) {
	w.t.Helper()
	must(w.t, w.owner.Settings().Configure(target, fmt.Appendf(nil, format, args...)))
}

func (w *world) watch(c *camera, to string) {
	w.t.Helper()
	w.configure(c.name, "[[watch]]\npath = %q\nto = %q\ndelete = true", c.folder, to)
}

// awaitSettings waits until all of a group, or a member, are in a state.
func (w *world) awaitSettings(target string, want settings.State) (members []settings.Member) {
	w.t.Helper()
	eventually(w.t, target+"'s settings are "+string(want), func() bool {
		_, members, _ = w.owner.Settings().Show(target)
		return len(members) > 0 && !slices.ContainsFunc(members, func(m settings.Member) bool { return m.State != want })
	})
	return members
}

func (w *world) awaitHealth(g *gateway, what string, holds func(monitor.Gateway) bool) {
	w.t.Helper()
	eventually(w.t, "the owner sees that "+g.name+" "+what, func() bool {
		return slices.ContainsFunc(w.owner.Monitor().Gateways(), func(h monitor.Gateway) bool { return h.ID == g.id && holds(h) })
	})
}

func (w *world) awaitProblem(g *gateway, text string) {
	w.t.Helper()
	w.awaitHealth(g, "reports "+text, func(h monitor.Gateway) bool { return strings.Contains(fmt.Sprint(h.Report.GetProblems()), text) })
}

func TestAFleetIsRunFromTheOwnerAlone(t *testing.T) {
	w := newSite(t)
	hub := w.member("hub", "hubs")
	w.configure("hub", `bandwidth_limit = "50 MB/s"`)
	cameras := make([]*camera, sized(4, 40))
	for i := range cameras {
		cameras[i] = w.camera(fmt.Sprint("cam", i))
		w.watch(cameras[i], []string{"hub", "@hubs", "any@hubs"}[i%3])
	}
	w.configure("@cameras", `bandwidth_limit = "1 MB/s"`)
	w.awaitSettings("@cameras", settings.Applied)
	for _, c := range cameras {
		c.shoot()
	}
	for _, c := range cameras {
		c.cleared()
	}

	// The hub dies with pictures in its mailbox, and another takes its name.
	hub.stop()
	waiting := map[string][]byte{}
	for _, c := range cameras {
		c.shoot()
		c.shoot()
		for _, name := range []string{"/card/1.dat", "/card/2.dat"} {
			waiting[c.name+name] = c.shot[c.name+name]
		}
	}
	for _, c := range cameras {
		c.relayed(2)
	}
	cameras[0].stop() // and sleeps through it
	w.change()(w.owner.Fleet().Remove(t.Context(), "hub"))
	w.awaitProblem(cameras[1].gateway, "hub, which was removed")
	hub = w.member("hub", "hubs")
	cameras[0].start()
	for _, c := range cameras {
		c.cleared()
	}
	hub.holds(waiting)
	for _, c := range cameras {
		if files := c.Peers().Stats(hub.id).Files; files != 2 {
			t.Errorf("%s has made %d deliveries to the new hub", c.name, files)
		}
	}
	w.awaitSettings("hub", settings.Applied)

	stopped, full, unmounted := cameras[0], cameras[1], cameras[2]
	eventually(t, "the camera's rhythm is known", func() bool {
		stopped.shoot()
		stopped.cleared()
		return slices.ContainsFunc(hub.Monitor().Gateways(), func(h monitor.Gateway) bool { return h.ID == stopped.id && h.Usual > 0 })
	})
	stopped.stop()
	full.stop()
	full.opt.FS = &durable.FS{MinFree: math.MaxInt64 / 2}
	full.start()
	must(t, os.Remove(unmounted.folder))
	w.awaitProblem(full.gateway, "is full")
	w.awaitProblem(unmounted.gateway, "is missing")
	w.awaitHealth(stopped.gateway, "is quiet", func(h monitor.Gateway) bool { return h.Quiet && !h.Picture.IsZero() })

	must(t, os.Mkdir(unmounted.folder, 0o700))
	w.awaitHealth(unmounted.gateway, "is well again", func(h monitor.Gateway) bool { return len(h.Report.GetProblems()) == 0 })
}

// A meteredLink adds up what its bulletins cost.
type meteredLink struct {
	delivery.Link
	bytes *atomic.Int64
}

func (l meteredLink) Send(ctx context.Context, m *peerv1.Message) error {
	if m.GetBulletin() != nil {
		l.bytes.Add(int64(l.Cost(m)))
	}
	return l.Link.Send(ctx, m)
}

func TestHealthCostsASleepingCameraLittle(t *testing.T) {
	suite.Slow(t)
	w := newSite(t)
	w.config.RetryMax, w.config.Heartbeat, w.config.QuietAfter = time.Minute, 30*time.Minute, 5*time.Minute
	var direct atomic.Int64
	meter := func(l delivery.Link) delivery.Link { return meteredLink{l, &direct} }
	hub, c := w.gateway("hub"), w.camera("cam")
	hub.opt.Wrap, c.opt.Wrap = meter, meter
	must(t, hub.join(w.invite("hub", fleet.Settings{Groups: []string{"hubs"}, Address: new(hub.listen())})))
	w.settle(hub, c.gateway)
	// A lasting problem makes each report larger, and is found anew at each start.
	w.configure("cam", "[[watch]]\npath = %q\nto = 'hub'", filepath.Join(c.folder, "missing"))
	w.awaitProblem(c.gateway, "is missing")

	wakes, reports := sized(20, 100), 0
	var withReport, without []int64
	for i := -1; i < wakes; i++ {
		c.stop()
		before := w.owner.Monitor().Report(c.id).GetNumber()
		c.start()
		reaches(t, c.send(hub, fmt.Sprint(i), noise(byte(i), 2000)), outbox.Delivered)
		last := int64(-1)
		eventually(t, "the camera has done with the broker", func() bool {
			time.Sleep(150 * time.Millisecond)
			s, earlier := c.status(), last
			last = s.BytesIn + s.BytesOut
			return s.Connected && last == earlier
		})
		switch sent := int(w.owner.Monitor().Report(c.id).GetNumber() - before); {
		case i < 0:
			direct.Store(0)
		case sent > 0:
			reports, withReport = reports+sent, append(withReport, last)
		default:
			without = append(without, last)
		}
	}
	if reports < wakes/10-1 || len(without) == 0 {
		t.Fatalf("%d wakes sent %d reports", wakes, reports)
	}
	median := func(list []int64) int64 { return slices.Sorted(slices.Values(list))[(len(list)-1)/2] }
	each := median(withReport) - median(without)
	cost := (int64(reports)*each + direct.Load()) / int64(wakes)
	t.Logf("%d wakes sent %d reports of %d bytes, and %d bytes to the hub: %d bytes a picture", wakes, reports, each, direct.Load(), cost)
	if cost >= 100 {
		t.Error("that is too much")
	}
}

func TestOnlyTheOwnersLatestSettingsCount(t *testing.T) {
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.awaitHealth(c.gateway, "reports", func(h monitor.Gateway) bool { return h.Report != nil })
	c.stop()
	w.watch(c, "hub")
	var recorded collector
	eventually(t, "the settings are in the mailbox", func() bool { recorded = w.envelopes(c.gateway); return len(recorded) > 0 })
	c.start()
	w.awaitSettings("cam", settings.Applied)
	w.configure("cam", "")
	eventually(t, "the watch is gone", func() bool { return len(c.Watcher().List()) == 0 })
	w.awaitSettings("cam", settings.Applied)

	invite := c.status().Roster.Member(c.id).Invite
	sign := func(key *identity.Key, to identity.ID, invite uint64) []byte {
		m, err := settings.Topic.Sign(key, to, 1000, &fleetv1.Settings{Invite: invite, Watches: []*fleetv1.Watch{{Path: c.folder, To: []string{"hub"}}}})
		must(t, err)
		return m.Signed
	}
	post := func(from *gateway, signed []byte) {
		eventually(t, "the message is posted", func() bool {
			return from.Fleet().Post(t.Context(), c.id, &peerv1.Bulletin{Topic: settings.Topic.Bulletin(), Body: signed}, false) == nil
		})
	}
	owner := w.owner.DB().Identity()
	altered := new(peerv1.Signed)
	must(t, proto.Unmarshal(sign(owner, c.id, invite), altered))
	altered.Body[len(altered.Body)-1] ^= 1
	changed, err := proto.Marshal(altered)
	must(t, err)
	post(hub, sign(hub.DB().Identity(), c.id, invite))     // a member's own
	post(w.owner, sign(hub.DB().Identity(), c.id, invite)) // which a broker passes off as the owner's
	post(w.owner, sign(owner, hub.id, invite))             // meant for another
	post(w.owner, sign(owner, c.id, invite+1))             // from another enrolment
	post(w.owner, changed)
	w.asBroker(func(ctx context.Context, conn *broker.Conn) error {
		return conn.Post(ctx, w.owner.id, c.id, broker.Answers, recorded[0].Value) // a replay
	})
	w.emptied(c.gateway)
	c.stop()
	c.start() // which puts into force whatever is stored
	if watches := c.Watcher().List(); len(watches) > 0 || strings.Count(c.log.String(), "refused a message") != 5 {
		t.Errorf("the camera watches %v, or has not refused five messages", watches)
	}
	post(w.owner, sign(owner, c.id, invite))
	eventually(t, "the same settings count when they are the owner's", func() bool { return len(c.Watcher().List()) == 1 })
}

func TestTheOwnerGetsNoFileFromOutsideManaged(t *testing.T) {
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	outside := filepath.Dir(c.folder)
	for _, dir := range []string{"private", "card-2", "card/real"} {
		must(t, os.MkdirAll(filepath.Join(outside, dir), 0o700))
	}
	for _, dir := range []string{"private", "card-2"} {
		must(t, os.WriteFile(filepath.Join(outside, dir, "secret.dat"), noise(1, 100), 0o600))
	}
	must(t, os.Symlink("../private", filepath.Join(c.folder, "link")))
	c.stop()
	c.opt.Config.Managed = append(c.opt.Config.Managed, c.opt.Dir)
	c.start()
	for _, path := range []string{outside, c.folder + "-2", c.folder + "/../private", c.folder + "/link", c.folder + "/link/new", c.opt.Dir, c.opt.Dir + "/inbox"} {
		w.configure("cam", "[[watch]]\npath = %q\nto = 'hub'", path)
		if refusal := w.awaitSettings("cam", settings.Refused)[0].Refusal; len(c.Watcher().List()) > 0 {
			t.Errorf("%s is watched, though %s", path, refusal)
		}
		w.configure("cam", "")
		w.awaitSettings("cam", settings.Applied)
	}
	w.configure("hub", "[[watch]]\npath = %q\nto = 'hub'", c.folder) // by default, nothing is managed
	w.awaitSettings("hub", settings.Refused)

	// A folder that is accepted, and only then becomes a link.
	w.configure("cam", "[[watch]]\npath = %q\nto = 'hub'\n[[watch]]\npath = %q\nto = 'hub'", c.folder, c.folder+"/real")
	w.awaitSettings("cam", settings.Applied)
	must(t, os.Remove(filepath.Join(c.folder, "real")))
	must(t, os.Symlink("../private", filepath.Join(c.folder, "real")))
	eventually(t, "the watch stops", func() bool { return strings.Contains(c.Watcher().List()[1].Problem, "outside") })
	c.shoot()
	eventually(t, "a file from inside arrives", func() bool { return c.Peers().Stats(hub.id).Files > 0 })
	c.drain()
	hub.holds(c.shot)

	// The operator takes the folder back.
	c.stop()
	c.opt.Config.Managed = nil
	if c.start(); len(c.Watcher().List()) > 0 {
		t.Error("the watches outlast what allowed them")
	}
}

func TestASpentAllowanceIsRaisedFromAfar(t *testing.T) {
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(c.gateway)
	w.configure("@cameras", `allowance = "20 MB"`)
	w.awaitHealth(c.gateway, "has an allowance", func(h monitor.Gateway) bool { return h.Report.GetAllowance() == 20e6 })
	must(t, c.Allowance().SetUsed(19.5e6))
	w.awaitProblem(c.gateway, "allowance")
	job := c.send(hub, "picture", noise(1, 2000))
	reaches(t, job, outbox.Waiting)

	c.stop()
	w.configure("cam", `allowance = "40 MB"`)
	c.start()
	c.drain()
	w.awaitHealth(c.gateway, "is well again", func(h monitor.Gateway) bool {
		return h.Report.GetAllowance() == 40e6 && len(h.Report.GetProblems()) == 0
	})
}

func TestAllowanceSetBelowWhatIsUsedCanBeRaisedAgain(t *testing.T) {
	suite.Slow(t)
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(c.gateway)
	w.configure("cam", `allowance = "200 MB"`)
	w.awaitSettings("cam", settings.Applied)
	must(t, c.Allowance().SetUsed(50e6))
	for _, tooLow := range []int64{20e6, 1e6} {
		w.configure("cam", "allowance = %d", tooLow)
		w.awaitHealth(c.gateway, "has the allowance", func(h monitor.Gateway) bool { return h.Report.GetAllowance() == tooLow })
	}
	reaches(t, c.send(hub, "picture", noise(1, 2000)), outbox.Waiting)
	for range 20 { // more check-ins than 1% of the new allowance pays for
		c.stop()
		c.start()
		eventually(t, "the camera has checked in, or let the chance go", func() bool { return c.Fleet().Collected() || c.Allowance().Context().Err() != nil })
	}
	hub.holds(nil)

	c.stop()
	w.configure("cam", `allowance = "200 MB"`)
	eventually(t, "the settings are in the mailbox", func() bool { return len(w.envelopes(c.gateway)) > 0 })
	eventually(t, "the camera checks in", func() bool {
		c.stop()
		c.start()
		return c.Allowance().Context().Err() == nil
	})
	c.drain()
}

func TestCheckInReachesSettingsThatWaitBehindFiles(t *testing.T) {
	w := newSite(t)
	w.change()(w.owner.Fleet().Allow(t.Context(), roster.Rule{From: "hubs", To: "cameras"}))
	hub, c := w.member("hub", "hubs"), w.camera("cam")
	w.settle(hub)
	w.configure("cam", `allowance = "20 MB"`)
	w.awaitSettings("cam", settings.Applied)
	must(t, c.Allowance().SetUsed(19.45e6))
	c.stop()
	want := map[string][]byte{"hub/firmware": noise(1, 1e6)}
	job := hub.send(c.gateway, "firmware", want["hub/firmware"])
	reaches(t, job, outbox.Relayed)
	w.configure("cam", `allowance = "40 MB"`)
	eventually(t, "the settings are in the mailbox", func() bool {
		all := w.envelopes(c.gateway)
		return strings.HasPrefix(all[len(all)-1].Key, w.owner.id.String())
	})

	c.start()
	eventually(t, "the raise is in force", func() bool { return c.Allowance().Status().Limit == 40e6 })
	if s := reaches(t, job, outbox.Delivered); s.WireBytes > s.Size*11/10 {
		t.Errorf("the file that waited cost %d bytes", s.WireBytes)
	}
	c.holds(want)
}

func TestTooManyWatchesLeaveTheLastGoodSettings(t *testing.T) {
	w := newSite(t)
	c := w.camera("cam")
	watches := func(prefix string) (text string) {
		for i := range 17 {
			text += fmt.Sprintf("[[watch]]\npath = %q\nto = 'any@hubs'\n", filepath.Join(c.folder, fmt.Sprint(prefix, i)))
		}
		return text
	}
	w.configure("@cameras", "allowance = '20 MB'\n%s", watches("a"))
	w.awaitSettings("cam", settings.Applied)
	w.configure("cam", "%s", watches("b"))
	refused(t, errors.New(w.awaitSettings("cam", settings.Refused)[0].Refusal), "at most 32 watches")
	for _, when := range []string{"at once", "after a restart"} {
		if n, limit := len(c.Watcher().List()), c.Allowance().Status().Limit; n != 17 || limit != 20e6 {
			t.Errorf("%s the camera has %d watches and an allowance of %d", when, n, limit)
		}
		c.stop()
		c.start()
	}
	w.configure("@cameras", "")
	w.awaitSettings("cam", settings.Applied)
	if limit := c.Allowance().Status().Limit; limit != 0 {
		t.Errorf("the allowance is still %d", limit)
	}
}

func TestAMemberThatHasJustStartedReportsNewSettingsTruly(t *testing.T) {
	w := newSite(t)
	c := w.camera("cam")
	for _, step := range []struct {
		folder string
		want   settings.State
	}{{c.folder, settings.Applied}, {"/outside", settings.Refused}, {c.folder, settings.Applied}} {
		c.stop()
		w.configure("cam", "[[watch]]\npath = %q\nto = 'any@hubs'", step.folder)
		c.start()
		var got settings.State
		eventually(t, "the camera has answered", func() bool {
			got = w.owner.Settings().State(c.id)
			return got == settings.Applied || got == settings.Refused
		})
		if got != step.want {
			t.Errorf("a watch on %s is first shown as %s", step.folder, got)
		}
	}
}

// edged 0.2 signed only the sum of a member's files.
func TestOwnerKeepsForgottenSettingsThatNameNoFiles(t *testing.T) {
	w := newSite(t)
	c := w.camera("cam")
	w.configure("@cameras", `allowance = "20 MB"`)
	w.awaitSettings("cam", settings.Applied)
	later := &fleetv1.Settings{Invite: c.status().Roster.Member(c.id).Invite, Allowance: new(int64(40e6))}
	m, err := settings.Topic.Sign(w.owner.DB().Identity(), c.id, 1000, later)
	must(t, err)
	must(t, w.owner.Fleet().Post(t.Context(), c.id, &peerv1.Bulletin{Topic: settings.Topic.Bulletin(), Body: m.Signed}, false))
	w.awaitHealth(c.gateway, "has settings that are signed anew", func(h monitor.Gateway) bool { return h.Report.GetSettings() > 1000 })
	if limit := c.Allowance().Status().Limit; limit != 40e6 {
		t.Errorf("the allowance is back at %d", limit)
	}
}

// backUpOwner returns a function that restores the owner to now, and leaves it stopped.
func (w *world) backUpOwner() (restore func()) {
	var backup bytes.Buffer
	must(w.t, w.owner.DB().Backup(&backup))
	dir := w.t.TempDir()
	return func() {
		w.owner.stop()
		w.owner.opt.Dir = dir
		_, err := db.Restore(dir, &backup, db.Options{})
		must(w.t, err)
		w.t.Cleanup(w.owner.stop)
	}
}

func TestRestoredOwnerRollsNoSettingsBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ filesInBackup, editedAtOnce bool }{
		"older files":                         {filesInBackup: true},
		"no files":                            {},
		"edited before it has heard anything": {filesInBackup: true, editedAtOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSite(t)
			cam, asleep := w.camera("cam"), w.camera("asleep")
			w.awaitHealth(cam.gateway, "reports", func(h monitor.Gateway) bool { return h.Report != nil })
			if c.filesInBackup {
				w.configure("@cameras", `allowance = "20 MB"`)
				w.watch(asleep, "old-hub")
				w.awaitSettings("@cameras", settings.Applied)
			}
			restore := w.backUpOwner()
			w.configure("@cameras", `allowance = "40 MB"`)
			w.watch(cam, "new-hub")
			w.configure("asleep", "")
			w.awaitSettings("@cameras", settings.Applied)
			asleep.stop()

			restore()
			want := int64(40e6)
			w.owner.offline(func() {
				for i := 0; c.editedAtOnce && i < 5; i++ {
					want++
					w.configure("@cameras", "allowance = %d", want)
				}
			})
			eventually(t, "the owner has the camera's file again, or the camera has lost it", func() bool {
				text, _, _ := w.owner.Settings().Show("cam")
				return strings.Contains(string(text), "new-hub") || len(cam.Watcher().List()) == 0
			})
			asleep.start()
			late := w.camera("late")
			w.awaitSettings("@cameras", settings.Applied)
			for g, watches := range map[*camera]int{cam: 1, asleep: 0, late: 0} {
				if n, limit := len(g.Watcher().List()), g.Allowance().Status().Limit; n != watches || limit != want {
					t.Fatalf("%s has %d watches and an allowance of %d, want %d and %d", g.name, n, limit, watches, want)
				}
			}

			w.configure("cam", "")
			eventually(t, "the restored owner's word counts", func() bool { return len(cam.Watcher().List()) == 0 })
		})
	}
}

func TestSettingsThatWereLostDuringARevocationGoAfterIt(t *testing.T) {
	w := newSite(t)
	c := w.camera("cam")
	w.configure("cam", `bandwidth_limit = "1 MB/s"`)
	w.awaitSettings("cam", settings.Applied)
	c.stop()
	w.configure("cam", `bandwidth_limit = "2 MB/s"`)
	w.change()(w.owner.Fleet().Revoke(t.Context(), "cam"))
	w.servers[0].Kill()
	eventually(t, "the owner has lost the broker", func() bool { return !w.owner.status().Connected })
	must(t, os.RemoveAll(w.servers[0].Data()))
	w.servers[0].Start()
	eventually(t, "the owner has read its new mailbox", w.owner.Fleet().Collected)

	w.change()(w.owner.Fleet().Reinstate(t.Context(), "cam"))
	c.start()
	w.awaitSettings("cam", settings.Applied)
}

package fleet_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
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
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/control/remote"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/fleet/broker"
	"github.com/edged/edged/node/internal/outbox"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
)

// A mendable is a camera with remote_admin, which counts the commands that it runs.
type mendable struct {
	*gateway
	ran    atomic.Int64
	during atomic.Pointer[func(context.Context)] // is called in each
}

func (w *world) mendable(name string) *mendable {
	c := &mendable{gateway: w.member(name, "cameras")}
	c.stop()
	c.opt.Config.RemoteAdmin = true
	c.opt.Execute = func(ctx context.Context, n *daemon.Node, from identity.ID, calls []byte, room int) []byte {
		c.ran.Add(1)
		if during := c.during.Load(); during != nil {
			(*during)(ctx)
		}
		return admin.Execute(ctx, n, from, calls, room)
	}
	c.start()
	w.knowsIncarnation(c)
	return c
}

func (w *world) knowsIncarnation(c *mendable) {
	w.t.Helper()
	w.awaitHealth(c.gateway, "takes commands", func(h monitor.Gateway) bool { return h.Report.GetIncarnation() == c.Remote().Incarnation() })
}

// wake starts a stopped gateway, and stops it as soon as a flush allows.
func (g *gateway) wake() {
	g.t.Helper()
	g.start()
	flushed, err := g.Flush(g.t.Context())
	if must(g.t, err); len(flushed.Waiting) > 0 {
		g.t.Fatal(flushed)
	}
	g.stop()
}

// calls packs requests, each for the method that its type is named after.
func calls(requests ...proto.Message) []byte {
	all := new(adminv1.Calls)
	for _, req := range requests {
		d := req.ProtoReflect().Descriptor()
		data, _ := proto.Marshal(req)
		method := fmt.Sprintf("/%s/%s", d.ParentFile().Services().Get(0).FullName(), strings.TrimSuffix(string(d.Name()), "Request"))
		all.Calls = append(all.Calls, &adminv1.Call{Method: method, Request: data})
	}
	data, _ := proto.Marshal(all)
	return data
}

// ask gives a command without the checks of the desk's own admin API, and returns what waits for its answer.
func (g *gateway) ask(on *gateway, requests ...proto.Message) func() *adminv1.RemoteCommand {
	g.t.Helper()
	id, err := g.Remote().Ask(on.name, nil, calls(requests...))
	must(g.t, err)
	return func() (c *adminv1.RemoteCommand) {
		g.t.Helper()
		eventually(g.t, on.name+" has answered", func() bool {
			records, err := g.Remote().Records(g.status().Roster.Member(on.id), id)
			must(g.t, err)
			c = admin.RemoteCommand(records[0])
			return c.State != admin.Waiting
		})
		return c
	}
}

// reply reads the first response to a command's last call.
func reply[T proto.Message](t *testing.T, c *adminv1.RemoteCommand, res T) T {
	t.Helper()
	if c.State != admin.Answered {
		t.Fatalf("the command has failed: %s", c.Error)
	}
	must(t, proto.Unmarshal(c.Replies[len(c.Replies)-1].Responses[0], res))
	return res
}

func fails(t *testing.T, c *adminv1.RemoteCommand, why string) {
	t.Helper()
	if c.State != admin.Failed || !strings.Contains(c.Error, why) {
		t.Errorf("got %s (%s), want a failure with %q", c.State, c.Error, why)
	}
}

// posted waits until the owner's latest command for a stopped gateway is in its mailbox, and returns all that is there.
func (w *world) posted(g *gateway) (envelopes collector) {
	w.t.Helper()
	records, err := w.owner.Remote().Records(w.owner.status().Roster.Member(g.id), 0)
	must(w.t, err)
	latest := binary.LittleEndian.AppendUint64(nil, records[len(records)-1].Command.Number)
	eventually(w.t, "the command is with the broker", func() bool {
		envelopes = w.envelopes(g)
		return slices.ContainsFunc(envelopes, func(e broker.Entry) bool {
			return bytes.Contains(w.owner.Fleet().OpenEnvelope(w.owner.id, g.id, e.Value), latest)
		})
	})
	return envelopes
}

// replay has the broker hand a stopped gateway the owner's envelopes again.
func (w *world) replay(g *gateway, envelopes collector) {
	for _, e := range envelopes {
		w.asBroker(func(ctx context.Context, conn *broker.Conn) error {
			return conn.Post(ctx, w.owner.id, g.id, broker.Answers, e.Value)
		})
	}
}

var getStatus = new(adminv1.GetStatusRequest)

func TestLostFilesAreFoundAndClearedFromTheDesk(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"relayed awake", "relayed asleep", "direct awake", "direct asleep"} {
		t.Run(how, func(t *testing.T) {
			w := newSite(t)
			direct, asleep := strings.HasPrefix(how, "direct"), strings.HasSuffix(how, "asleep")
			toBroker, leaveBroker := context.WithCancel(t.Context())
			defer leaveBroker()
			if direct {
				w.owner.opt.Dial = func(_ context.Context, address string) (net.Conn, error) {
					conn, err := new(net.Dialer).DialContext(toBroker, "tcp", address)
					if err == nil {
						context.AfterFunc(toBroker, func() { conn.Close() })
					}
					return conn, err
				}
				address := w.owner.listen()
				w.change()(w.owner.Fleet().Set(t.Context(), "office", fleet.Settings{Address: &address, Groups: []string{"hubs"}}))
			}
			hub := w.member("hub", "hubs")
			c := w.mendable("cam")
			hub.stop()
			c.stop()
			c.offline(func() {
				c.send(hub, "gone.jpg", noise(1, 2000))
				c.stop()
			})
			must(t, os.RemoveAll(filepath.Join(c.opt.Dir, "spool")))
			c.start()
			reaches(t, c.send(hub, "sound.jpg", noise(2, 2000)), outbox.Relayed)
			w.awaitProblem(c.gateway, "files for hub are lost")
			if direct {
				leaveBroker()
				eventually(t, "only the direct link is left", func() bool { return !w.owner.status().Connected })
			}
			if asleep {
				c.stop()
			}
			run := func(requests ...proto.Message) *adminv1.RemoteCommand {
				answer := w.owner.ask(c.gateway, requests...)
				switch {
				case asleep && direct:
					c.wake()
				case asleep: // and the desk is off meanwhile
					w.posted(c.gateway)
					w.owner.stop()
					c.wake()
					w.owner.start()
				}
				return answer()
			}

			if logged := run(new(adminv1.ListWarningsRequest)); !strings.Contains(fmt.Sprintf("%s", logged.Replies[0].Responses), "a queued file is lost: name=gone.jpg") {
				t.Errorf("the log has %v", logged)
			}
			cancel := &adminv1.ChangeTransfersRequest{Change: &adminv1.ChangeTransfersRequest_Cancel{Cancel: true}, Lost: true}
			queue := run(cancel, new(adminv1.ListTransfersRequest))
			if left := reply(t, queue, new(adminv1.ListTransfersResponse)).Transfer; left.Name != "sound.jpg" || len(queue.Replies[1].Responses) != 1 {
				t.Errorf("the queue has %v", queue)
			}
			if ran := c.ran.Load(); ran != 2 {
				t.Errorf("two commands ran %d times", ran)
			}
			eventually(t, "the status has no lost files", func() bool {
				return !strings.Contains(fmt.Sprint(reply(t, run(getStatus), new(adminv1.GetStatusResponse)).Problems), "are lost")
			})
			if !direct && !asleep {
				w.awaitHealth(c.gateway, "is well", func(h monitor.Gateway) bool { return !strings.Contains(fmt.Sprint(h.Report.GetProblems()), "are lost") })
			}
		})
	}
}

func TestWakeWithNothingToAnswerCostsNoMore(t *testing.T) {
	w := newSite(t)
	w.config.RetryMax, w.config.Heartbeat, w.config.QuietAfter = time.Minute, time.Hour, 10*time.Minute
	plain, c := w.member("cam1", "cameras"), w.mendable("cam2")
	w.owner.ask(c.gateway, getStatus)()
	// The least of several wakes leaves out those with a report, or with the last confirmation.
	cheapest := func(g *gateway) (bytes, changes int64) {
		var sent, changed atomic.Int64
		g.stop()
		g.opt.FS = &durable.FS{Intercept: func(_ *durable.Change, apply func() error) error { changed.Add(1); return apply() }}
		g.opt.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			return countedConn{conn, &sent}, err
		}
		bytes, changes = math.MaxInt64, math.MaxInt64
		for range 6 {
			g.wake()
			bytes, changes = min(bytes, sent.Swap(0)), min(changes, changed.Swap(0))
		}
		return bytes, changes
	}
	bytesWithout, changesWithout := cheapest(plain)
	bytesWith, changesWith := cheapest(c.gateway)
	t.Logf("without remote_admin: %d bytes and %d changes to the disk; with it: %d and %d", bytesWithout, changesWithout, bytesWith, changesWith)
	if bytesWith > bytesWithout+100 || changesWith > changesWithout { // TLS records split as they like, and any request costs more
		t.Error("that is more")
	}
}

func TestGatewayRunsOnlyTheShortListAndOnlyForTheOwner(t *testing.T) {
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.mendable("cam")
	w.change(hub, c.gateway)(w.owner.Fleet().Set(t.Context(), "hub", fleet.Settings{Admin: new(true)}))
	for _, req := range []proto.Message{
		new(adminv1.BackupRequest), new(adminv1.RotateKeyRequest), new(adminv1.ListArrivalsRequest), new(adminv1.GetReceiptRequest), new(adminv1.AskRequest),
		&adminv1.AddWatchRequest{Watch: &adminv1.Watch{Dir: t.TempDir(), To: []string{"hub"}}}, &adminv1.EvictPeerRequest{Peer: "hub"}, new(adminv1.LeaveFleetRequest),
	} {
		fails(t, w.owner.ask(c.gateway, getStatus, req)(), "not allowed")
	}
	fails(t, w.owner.ask(hub, getStatus)(), "it ") // it has no remote_admin, and may not have reported yet

	before := c.ran.Load()
	life := &fleetv1.Life{Incarnation: c.Remote().Incarnation()}
	post := func(from, signer *gateway, to identity.ID, serial uint64) {
		m, err := remote.CommandsTopic.Sign(signer.DB().Identity(), to, serial, &fleetv1.Commands{Commands: []*fleetv1.Command{{Number: serial, Life: life, Calls: calls(getStatus)}}})
		must(t, err)
		eventually(t, "the message is posted", func() bool {
			return from.Fleet().Post(t.Context(), c.id, &peerv1.Bulletin{Topic: remote.CommandsTopic.Bulletin(), Body: m.Signed}, false) == nil
		})
	}
	post(hub, hub, c.id, 1<<63)           // a member's own, and an admin's at that
	post(w.owner, hub, c.id, 1<<63)       // which a broker passes off as the owner's
	post(w.owner, w.owner, hub.id, 1<<63) // meant for another
	eventually(t, "all three are refused", func() bool { return strings.Count(c.log.String(), "refused a message") >= 3 })
	if _, err := hub.Remote().Ask("cam", nil, calls(getStatus)); !errors.Is(err, remote.ErrNotAllowed) || c.ran.Load() != before {
		t.Errorf("the hub's own daemon says %v, and the camera has run %d commands", err, c.ran.Load()-before)
	}
	post(w.owner, w.owner, c.id, 1<<63)
	eventually(t, "the same command runs when it is the owner's", func() bool { return c.ran.Load() == before+1 })
}

func TestCommandIsRefusedOnceRemoteAdminIsOff(t *testing.T) {
	w := newSite(t)
	c := w.mendable("cam")
	c.stop()
	answer := w.owner.ask(c.gateway, getStatus)
	recorded := w.posted(c.gateway)
	c.opt.Config.RemoteAdmin = false
	c.wake()
	fails(t, answer(), "remote_admin = true")
	w.awaitHealth(c.gateway, "takes no commands", func(h monitor.Gateway) bool { return h.Report.GetIncarnation() == 0 })
	fails(t, w.owner.ask(c.gateway, getStatus)(), "remote_admin = true") // at once, though it is off

	c.opt.Config.RemoteAdmin = true
	w.replay(c.gateway, recorded)
	if c.wake(); c.ran.Load() != 0 {
		t.Error("the command has run")
	}
}

// copyFiles writes a folder's files over those of another. With image, the other's "id" stays, and so its ctime.
func copyFiles(t *testing.T, to, from string, image bool) {
	t.Helper()
	for _, name := range []string{"edged.db", "edged.copy", "id"} {
		content, err := os.ReadFile(filepath.Join(from, name))
		if must(t, err); !image || name != "id" {
			must(t, os.WriteFile(filepath.Join(to, name), content, 0o600))
		}
	}
}

func TestReplayRunsNothing(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	for _, mishap := range []string{"none", "a copy", "an older image", "a backup"} {
		t.Run(mishap, func(t *testing.T) {
			w := newSite(t)
			c, copied := w.mendable("cam"), t.TempDir()
			var backup bytes.Buffer
			must(t, c.DB().Backup(&backup))
			c.stop()
			copyFiles(t, copied, c.opt.Dir, false)
			if mishap == "an older image" { // than the desk's last news of it
				c.wake()
				c.start()
				w.owner.ask(c.gateway, new(adminv1.ListPeersRequest))()
				w.emptied(c.gateway)
				c.stop()
			}
			answer := w.owner.ask(c.gateway, getStatus)
			recorded := w.posted(c.gateway)
			c.wake()
			reply(t, answer(), new(adminv1.GetStatusResponse))
			before := c.ran.Load()

			switch mishap {
			case "a copy", "an older image":
				copyFiles(t, c.opt.Dir, copied, mishap != "a copy")
			case "a backup":
				_, err := db.Restore(c.opt.Dir, &backup, db.Options{})
				must(t, err)
			}
			for range 3 {
				w.replay(c.gateway, recorded)
				c.wake()
			}
			if c.ran.Load() != before {
				t.Fatal("the command has run again")
			}
			c.start()
			eventually(t, "a new command runs", func() bool { return w.owner.ask(c.gateway, getStatus)().State == admin.Answered })
		})
	}
}

func TestDeskThatIsPutBackRepeatsNoCommand(t *testing.T) {
	w := newSite(t)
	c, copied := w.mendable("cam"), t.TempDir()
	c.stop()
	first := w.owner.ask(c.gateway, getStatus)
	w.owner.stop()
	copyFiles(t, copied, w.owner.opt.Dir, false)
	w.owner.start()
	c.start()
	first()
	w.owner.ask(c.gateway, new(adminv1.ListPeersRequest))()

	w.owner.stop()
	copyFiles(t, w.owner.opt.Dir, copied, false)
	w.owner.start()
	fails(t, first(), "a later command")
	reply(t, w.owner.ask(c.gateway, new(adminv1.ListWatchesRequest))(), new(adminv1.ListWatchesResponse))
	if ran := c.ran.Load(); ran != 3 {
		t.Errorf("three commands ran %d times", ran)
	}
}

func TestCommandThatAKillInterruptsDoesNotRunAgain(t *testing.T) {
	w := newSite(t)
	c, atKill, running := w.mendable("cam"), t.TempDir(), make(chan struct{})
	c.stop()
	first, second := w.owner.ask(c.gateway, getStatus), w.owner.ask(c.gateway, new(adminv1.ListPeersRequest))
	c.during.Store(new(func(ctx context.Context) { close(running); <-ctx.Done() }))
	c.start()
	<-running
	eventually(t, "a flush waits for the answer", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		flushed, _ := c.Flush(ctx)
		return slices.Contains(flushed.Waiting, "the answer to a command")
	})
	must(t, c.DB().Update(func(*db.Tx) error { copyFiles(t, atKill, c.opt.Dir, false); return nil })) // between two commits
	c.during.Store(nil)
	c.stop()
	copyFiles(t, c.opt.Dir, atKill, true)

	c.start()
	fails(t, first(), "stopped while it ran")
	if reply(t, second(), new(adminv1.ListPeersResponse)); c.ran.Load() != 2 {
		t.Errorf("two commands ran %d times", c.ran.Load())
	}
}

func TestCameraWithASpentAllowanceIsMendedInSmallSealedAnswers(t *testing.T) {
	w := newSite(t)
	hub, c := w.member("hub", "hubs"), w.mendable("cam")
	w.configure("cam", `allowance = "20 MB"`)
	w.awaitHealth(c.gateway, "has an allowance", func(h monitor.Gateway) bool { return h.Report.GetAllowance() == 20e6 })
	fails(t, w.owner.ask(c.gateway, &adminv1.SetAllowanceUsedRequest{Bytes: 20e6})(), "cut it off")
	must(t, c.Allowance().SetUsed(19.45e6))
	hub.stop()
	const files = 40
	for i := range files {
		c.send(hub, fmt.Sprintf("private/%x/%x/%x", noise(byte(i), 120), noise(byte(i+files), 120), noise(byte(i+2*files), 120)), []byte{1})
	}
	c.stop()

	var lists []func() *adminv1.RemoteCommand
	for i := range remote.MaxWaiting - 1 {
		lists = append(lists, w.owner.ask(c.gateway, new(adminv1.ListTransfersRequest), &adminv1.ListTransfersRequest{History: uint32(i + 1)}))
	}
	mended := w.owner.ask(c.gateway, new(adminv1.SetAllowanceUsedRequest))
	w.posted(c.gateway)
	fails(t, w.owner.ask(c.gateway, getStatus)(), "wait for it already")
	w.owner.stop()
	key := c.DB().Identity().Public()
	isAnswer := func(e broker.Entry) bool {
		return len(e.Value) > 10<<10 && bytes.Contains(w.owner.Fleet().OpenEnvelope(c.id, w.owner.id, e.Value), key[:])
	}
	eventually(t, "the camera has checked in, and answered", func() bool {
		c.wake()
		return c.ran.Load() == 1+remote.MaxWaiting && slices.ContainsFunc(w.envelopes(w.owner), isAnswer)
	})
	for _, e := range w.envelopes(w.owner) {
		if len(e.Value) > 22<<10 || bytes.Contains(e.Value, key[:]) {
			t.Errorf("an envelope has %d bytes, or is not sealed", len(e.Value))
		}
	}
	c.start()
	w.owner.start()
	if list := lists[0]().Replies[0]; !list.Truncated || len(list.Responses) < files/4 {
		t.Errorf("the answer has %d of %d files, and truncated is %t", len(list.Responses), files, list.Truncated)
	}
	reply(t, mended(), new(adminv1.SetAllowanceUsedResponse))
	if used := c.Allowance().Status().Used; used > 10e6 {
		t.Errorf("%d bytes are used", used)
	}
}

func TestAdminRunsTheFleetButCannotTakeItOver(t *testing.T) {
	w := newSite(t)
	desk := w.member("desk", "desks")
	w.member("hub", "hubs")
	w.member("cam", "cameras")
	w.owner.stop()
	w.owner.opt.Execute = admin.Execute
	w.owner.start()
	if _, err := desk.Remote().Ask("office", nil, calls(new(adminv1.GetFleetRequest))); !errors.Is(err, remote.ErrNotAllowed) {
		t.Errorf("a member's daemon says %v", err)
	}
	w.change(desk)(w.owner.Fleet().Set(t.Context(), "desk", fleet.Settings{Admin: new(true)}))
	w.invite("gate", fleet.Settings{Groups: []string{"doors"}})
	for _, target := range []string{"gate", "@doors"} {
		w.configure(target, "[[watch]]\npath = 'http://admin:hunter2@camera.test/now.jpg'\nevery = '1m'\nto = 'hub'")
	}
	run := func(req proto.Message) *adminv1.RemoteCommand { return desk.ask(w.owner, req)() }
	invite := func(name string, groups ...string) proto.Message {
		return &adminv1.InviteRequest{Name: name, Settings: &adminv1.MemberSettings{Groups: groups}}
	}
	set := func(name string, isAdmin *bool, groups ...string) proto.Message {
		change := &adminv1.MemberChange{Member: name, Admin: isAdmin, Settings: &adminv1.MemberSettings{Groups: groups}}
		return &adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Set{Set: change}}
	}
	revoke := func(name string) proto.Message {
		return &adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Revoke{Revoke: name}}
	}

	must(t, w.gateway("cam2").join(reply(t, run(invite("cam2", "cameras")), new(adminv1.InviteResponse)).Token))
	reply(t, run(&adminv1.ConfigureRequest{Target: "@cameras", Toml: `allowance = "50 MB"`}), new(adminv1.ConfigureResponse))
	reply(t, run(set("cam", nil, "cameras", "north")), new(adminv1.ChangeRosterResponse))
	reply(t, run(revoke("hub")), new(adminv1.ChangeRosterResponse))
	if shown := reply(t, run(&adminv1.GetSettingsRequest{Target: "gate"}), new(adminv1.GetSettingsResponse)).Toml; !strings.Contains(shown, "camera.test") || strings.Contains(shown, "hunter2") {
		t.Errorf("the settings are shown as %q", shown)
	}

	version := w.owner.status().Roster.Version()
	for _, req := range []proto.Message{
		new(adminv1.GetServerFilesRequest), &adminv1.LeaveFleetRequest{Force: true}, new(adminv1.BackupRequest), getStatus, new(adminv1.AskRequest),
		invite("mine", "hubs"), invite("mine"), invite("mine", "doors"), invite("GATE", "cameras"),
		set("cam", new(true)), set("cam", nil, "hubs"), set("cam", nil, "doors"), set("desk", nil, "north"), set("office", nil, "north"), revoke("desk"),
		&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Reinstate{Reinstate: "hub"}},
		&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Allow{Allow: &adminv1.Rule{From: "cameras", To: "desks"}}},
		&adminv1.ChangeRosterRequest{Change: &adminv1.ChangeRosterRequest_Witnesses{Witnesses: &adminv1.Witnesses{Members: []string{"desk"}}}},
	} {
		fails(t, run(req), "not allowed")
	}
	if w.owner.status().Roster.Version() != version {
		t.Error("the roster has changed")
	}

	// A command that was given in good time is judged when it arrives.
	desk.stop()
	w.change()(w.owner.Fleet().Set(t.Context(), "desk", fleet.Settings{Admin: new(false)}))
	var late func() *adminv1.RemoteCommand
	desk.offline(func() { late = desk.ask(w.owner, revoke("cam")) })
	fails(t, late(), "not an admin")
}

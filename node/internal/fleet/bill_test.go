package fleet_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/control/bill"
	"github.com/edged/edged/node/internal/control/monitor"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/outbox"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func TestTheBillFollowsANameThroughRestartsARenewalAndAReplacement(t *testing.T) {
	w := newSite(t)
	hub := w.member("hub", "hubs")
	year := time.Now().Year() + 1
	// wake starts a stopped camera on the 20th of a month, and delivers files of 3,000 bytes to a hub that is not the owner.
	var sent byte
	wake := func(cam *gateway, month time.Month, files int) {
		ahead := time.Until(time.Date(year, month, 20, 0, 0, 0, 0, time.UTC))
		cam.opt.Now, cam.opt.Synchronized = func() time.Time { return time.Now().Add(ahead) }, func() bool { return true }
		cam.opt.Config.Allowance, cam.opt.Config.Heartbeat = 100e6, time.Second
		cam.start()
		for range files {
			sent++
			reaches(t, cam.send(hub, fmt.Sprint(sent), noise(sent, 3000)), outbox.Delivered)
		}
	}
	billed := func(month time.Month, files, least int64) (line bill.Line) {
		t.Helper()
		eventually(t, fmt.Sprint(files, " files are billed in ", month), func() bool {
			lines, err := w.owner.Bill().Lines("cam", fmt.Sprintf("%d-%02d", year, month))
			if must(t, err); len(lines) == 1 {
				line = lines[0]
			}
			return line.Files == files && line.FileBytes == 3000*files && line.Counted >= least
		})
		return line
	}
	cam := w.member("cam", "cameras")
	cam.stop()
	wake(cam, time.May, 2)
	billed(time.May, 2, cam.Allowance().Status().Used)

	// The owner misses all the reports of the month's end.
	w.owner.stop()
	cam.stop()
	wake(cam, time.May, 1)
	cam.stop()
	may := cam.Allowance().Total()
	wake(cam, time.June, 4)
	w.owner.start()
	billed(time.June, 4, cam.Allowance().Status().Used)
	if line := billed(time.May, 3, 0); line.Counted != may.Bytes || may.Month != allowance.Month(12*year+4) || line.Notes != 0 {
		t.Errorf("the camera counted %+v, and its bill is %+v", may, line)
	}

	cam.stop()
	june := billed(time.June, 4, 0)
	w.change(hub)(w.owner.Fleet().Remove(t.Context(), "cam"))
	spare := w.gateway("spare")
	must(t, spare.join(w.invite("cam", fleet.Settings{Groups: []string{"cameras"}})))
	w.settle(spare, hub)
	spare.stop()
	wake(spare, time.June, 1)
	if line := billed(time.June, 5, june.Counted+spare.Allowance().Status().Used); !slices.Equal(line.Notes.Names(), []string{"open"}) {
		t.Errorf("June is %+v", line)
	}
	for target, known := range map[string]bool{spare.id.String(): true, "@cameras": true, "CAM": true, "came": false, "@none": false} {
		lines, err := w.owner.Bill().Lines(target, june.Month.String())
		if known != (len(lines) == 1 && lines[0].Files == 5) || known == errors.Is(err, fleet.ErrUnknown) {
			t.Errorf("%s has %+v: %v", target, lines, err)
		}
	}
}

func TestTheOwnerSetsTagsTheLogLevelMemoryAndSettling(t *testing.T) {
	w := newSite(t)
	hub, cam := w.member("hub", "hubs"), w.camera("cam")
	cam.stop()
	cam.opt.LogLevel = new(slog.LevelVar)
	cam.start()
	own := cam.Config()
	w.configure("@cameras", "log_level = 'error'\nsend_memory = '17 MiB'\nwatch_settle = '1s'")
	w.configure("cam", "[[watch]]\npath = %q\nto = 'hub'\ndelete = true\ntags = { site = 'north' }", cam.folder)
	w.awaitSettings("cam", settings.Applied)
	if level := cam.opt.LogLevel.Level(); level != slog.LevelError {
		t.Errorf("the log level is %v", level)
	}
	cam.shoot()
	cam.cleared()
	for a, err := range hub.Inbox().Follow(t.Context(), 0) {
		if err != nil || a.Tags["site"] != "north" {
			t.Errorf("the hub has %+v: %v", a, err)
		}
		break
	}
	startsWith := func(memory int64, settle time.Duration, level slog.Level) {
		t.Helper()
		cam.stop()
		cam.start()
		if c := cam.Config(); c.SendMemory != memory || c.WatchSettle != settle || cam.opt.LogLevel.Level() != level {
			t.Errorf("it starts with %d bytes, %v and %v", c.SendMemory, c.WatchSettle, cam.opt.LogLevel)
		}
	}
	startsWith(17<<20, time.Second, slog.LevelError)

	w.configure("@cameras", "send_memory = '500 TB'\nwatch_settle = '2s'")
	w.awaitProblem(cam.gateway, "this machine can spare")
	startsWith(own.SendMemory, 2*time.Second, own.LogLevel)

	must(t, cam.Fleet().Leave(true))
	eventually(t, "the owner's watch has gone", func() bool { return len(cam.Watcher().List()) == 0 })
	startsWith(own.SendMemory, own.WatchSettle, own.LogLevel)
}

func TestAnAdminReadsTheBill(t *testing.T) {
	w := newSite(t)
	desk := w.member("desk", "desks")
	w.awaitHealth(desk, "has reported", func(h monitor.Gateway) bool { return h.Report != nil })
	w.owner.stop()
	w.owner.opt.Execute = admin.Execute
	w.owner.start()
	w.change(desk)(w.owner.Fleet().Set(t.Context(), "desk", fleet.Settings{Admin: new(true)}))
	line := reply(t, desk.ask(w.owner, new(adminv1.ListBillRequest))(), new(adminv1.ListBillResponse))
	if line.Name != "desk" || line.Files == nil || line.CountedBytes != nil {
		t.Errorf("a member without an allowance has %v", line)
	}
}

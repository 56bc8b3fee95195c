package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/node/config"
	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
	"github.com/edged/edged/storage/db"
)

// This file has the settings that a node needs before its parts are built: the log
// level, the memory and watch_settle. So they are stored apart from the owner's message.

const (
	// A file that is not whole waits three settling times, which must fit into a wake with room to send it.
	settlesPerWake = 4
	// A shorter time could take a file that is still being written for a whole one.
	minSettle, maxSettle = time.Second, time.Minute

	// otherMemory is what a gateway may use beyond its two settings.
	otherMemory = 40_000_000

	// nodeMark is the priority of a watch that only a gateway on 0.2 sees, and refuses with these words.
	nodeMark = "upgrade this gateway, which ignores log_level, the memory settings, watch_settle and offer_retention"
)

var atStartKey = []byte("at start v1")

type nodeFile struct {
	LogLevel      any `toml:"log_level,omitempty"`
	SendMemory    any `toml:"send_memory,omitempty"`
	ReceiveMemory any `toml:"receive_memory,omitempty"`
	WatchSettle   any `toml:"watch_settle,omitempty"`
}

func (f nodeFile) parse(into *fleetv1.Settings) (err error) {
	var cfg config.Config
	given := func(name string, value any) bool {
		if value != nil && (value != "auto" || !strings.HasSuffix(name, "_memory")) { // which only the gateway can work out
			err = cmp.Or(err, cfg.Set(name, fmt.Sprint(value)))
		}
		return value != nil
	}
	if given("log_level", f.LogLevel) {
		into.LogLevel = new(int32(cfg.LogLevel))
	}
	if given("send_memory", f.SendMemory) {
		into.SendMemory = &cfg.SendMemory
	}
	if given("receive_memory", f.ReceiveMemory) {
		into.ReceiveMemory = &cfg.ReceiveMemory
	}
	if f.WatchSettle != nil { // whose limits are narrower than in edged.toml
		settle, bad := time.ParseDuration(strings.ReplaceAll(fmt.Sprint(f.WatchSettle), " ", ""))
		if into.WatchSettleMs = new(settle.Milliseconds()); bad != nil {
			err = cmp.Or(err, errors.New(`write watch_settle with its unit, such as "10s"`))
		}
	}
	return err
}

func formatNode(s *fleetv1.Settings) (f nodeFile) {
	memory := func(n *int64) any {
		switch {
		case n == nil:
			return nil
		case *n == 0:
			return "auto"
		}
		return *n
	}
	f.SendMemory, f.ReceiveMemory = memory(s.SendMemory), memory(s.ReceiveMemory)
	if s.LogLevel != nil {
		f.LogLevel = strings.ToLower(slog.Level(s.GetLogLevel()).String())
	}
	if s.WatchSettleMs != nil {
		f.WatchSettle = (time.Duration(s.GetWatchSettleMs()) * time.Millisecond).String()
	}
	return f
}

func mergeNode(into, later *fleetv1.Settings) {
	into.LogLevel, into.WatchSettleMs = cmp.Or(later.LogLevel, into.LogLevel), cmp.Or(later.WatchSettleMs, into.WatchSettleMs)
	into.SendMemory, into.ReceiveMemory = cmp.Or(later.SendMemory, into.SendMemory), cmp.Or(later.ReceiveMemory, into.ReceiveMemory)
}

// checkNodeLimits has the limits that hold on any gateway.
func checkNodeLimits(s *fleetv1.Settings) error {
	if ms := s.GetWatchSettleMs(); s.WatchSettleMs != nil && (ms < minSettle.Milliseconds() || ms > maxSettle.Milliseconds()) {
		return errors.New(`from afar, watch_settle is from "1s" to "1m": less could send half a file, and more could outlast a wake`)
	}
	for _, n := range []int64{s.GetSendMemory(), s.GetReceiveMemory()} {
		if n != 0 && (n < config.MinMemory || n > 1<<50) {
			return errors.New("send_memory or receive_memory is out of range")
		}
	}
	return nil
}

// markForUpgrade keeps a gateway on 0.2 from seeming to have applied what it does not know.
func markForUpgrade(s *fleetv1.Settings) {
	if formatNode(s) != (nodeFile{}) || s.OfferRetention != nil {
		s.Watches = append(s.Watches, &fleetv1.Watch{Priority: nodeMark})
	}
}

func isNodeMark(w *fleetv1.Watch) bool { return w.GetPriority() == nodeMark }

// overlay lays the owner's settings over a node's own, but for those that could strand it.
// machine is the memory that it has, or 0 if that is not known.
func overlay(own config.Config, s *fleetv1.Settings, machine int64) (cfg config.Config, refusal error) {
	cfg = own
	if s.LogLevel != nil {
		cfg.LogLevel = slog.Level(s.GetLogLevel())
	}
	auto := config.Default().SendMemory
	send, receive := cmp.Or(*cmp.Or(s.SendMemory, &own.SendMemory), auto), cmp.Or(*cmp.Or(s.ReceiveMemory, &own.ReceiveMemory), auto)
	// A quarter is left to the kernel and the camera's own program.
	if most := max(machine/4*3-otherMemory, own.SendMemory+own.ReceiveMemory, 2*auto); send+receive > most {
		refusal = fmt.Errorf("send_memory and receive_memory come to %s, and this machine can spare %s, so its own stay in force",
			humanize.IBytes(uint64(send+receive)), humanize.IBytes(uint64(most)))
	} else {
		cfg.SendMemory, cfg.ReceiveMemory = send, receive
	}
	settle := time.Duration(s.GetWatchSettleMs()) * time.Millisecond
	if own.WakeTimeout > 0 && settle > max(own.WakeTimeout/settlesPerWake, own.WatchSettle) {
		refusal = cmp.Or(refusal, fmt.Errorf("a watch_settle of %v is too long for wakes of %v, so this node's own stays in force", settle, own.WakeTimeout))
	} else if settle > 0 {
		cfg.WatchSettle = settle
	}
	return cfg, refusal
}

// AtStart returns a node's settings with those of its owner. They are judged
// anew, since its card may have moved to a smaller board.
func AtStart(d *db.DB, own config.Config) config.Config {
	s := new(fleetv1.Settings)
	if proto.Unmarshal(storedAtStart(d), s) != nil {
		return own
	}
	cfg, _ := overlay(own, s, config.MachineMemory()) // Open reports what is refused
	return cfg
}

func storedAtStart(d *db.DB) (stored []byte) {
	_ = d.View(func(tx *db.Tx) error { // after a failure, the node's own settings hold
		stored = tx.Get(stateBucket, atStartKey)
		return nil
	})
	return stored
}

// applyNode sets the log level, and stores the rest for the next start.
func (s *Store) applyNode(all *fleetv1.Settings) error {
	part := new(fleetv1.Settings)
	mergeNode(part, all)
	cfg, refusal := overlay(s.opt.Config, part, config.MachineMemory())
	s.opt.LogLevel.Set(cfg.LogLevel)
	value, err := proto.Marshal(part)
	if err == nil && !bytes.Equal(value, storedAtStart(s.opt.DB)) {
		err = s.opt.DB.Update(func(tx *db.Tx) error { tx.Put(stateBucket, atStartKey, value); return nil })
	}
	return cmp.Or(refusal, err)
}

// Package monitor reports a node's health to its fleet's owner and to the peers
// that it sends to, and judges the reports of others and their silence.
// Its clocks decide only what people are shown.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/internal/durable"
	"github.com/edged/edged/internal/wake"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/control/message"
	"github.com/edged/edged/node/internal/fleet"
	"github.com/edged/edged/node/internal/health"
	"github.com/edged/edged/node/internal/peers"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/db"
	"github.com/edged/edged/storage/inbox"
)

const topic message.Topic = "health"

var (
	reportBucket   = db.Plain("health reports")
	errNotTheOwner = errors.New("only the owner calls for a report")
)

// diskMargin is how far above min_free a disk counts as full. Pictures are
// refused before the last bytes go.
const diskMargin = 32 << 20

// times are the monitor's intervals. The defaults are in the comments.
type times struct {
	look       time.Duration // 1 minute, between looks at the disk, the queue and the links
	minSilence time.Duration // 10 minutes, the least silence that counts
	heartbeat  time.Duration // 1 hour, between reports to the owner while the node runs
	unknown    time.Duration // 1 day, the silence that is taken to be usual until one is known
}

func timesOf(c config.Config) times {
	return times{look: c.QuietAfter / 10, minSilence: c.QuietAfter, heartbeat: c.Heartbeat, unknown: 24 * c.Heartbeat}
}

// Options are what a Monitor is made from. All must be set.
type Options struct {
	DB       *db.DB
	Health   *health.Tracker
	Peers    *peers.Store
	Contacts *Contacts
	Inbox    *inbox.Inbox
	Messages *message.Service
	Fleet    *fleet.Fleet
	Config   config.Config
	Log      *slog.Logger

	Connected func(identity.ID) bool // reports whether there is a direct link
	Work      func() Work

	Incarnation func() uint32 // which the owner needs for its commands; 0 if none are taken

	Usage func() *peerv1.Usage                 // for the owner's bill
	Taken func(from identity.ID, at time.Time) // a later report has come
}

// Work is what the sending side of a node reports.
type Work struct {
	OfferedFiles, OfferedBytes int64     // beside the queued ones
	Files, Bytes               int64     // that are queued
	Picture                    time.Time // when a file was last queued; zero if that is not known
	Allowance, Spent           int64
}

// A Monitor is safe for concurrent use.
type Monitor struct {
	opt   Options
	self  identity.ID
	times times
	box   *message.Box
	calls *message.Box

	settings  atomic.Uint64
	lastCount atomic.Int64   // see ReportSpent
	called    atomic.Bool    // by the owner, since the last report to it
	awaits    atomic.Bool    // the first settings
	news      wake.Signal    // there may be something to report
	taken     wake.Broadcast // a report has come

	mu          sync.Mutex    // held while reporting
	settled     bool          // the parts have had time to find their problems
	limit       *rate.Limiter // of reports, against a problem that comes and goes
	returns     *rate.Limiter // of those that say that a quiet peer is back
	lastToOwner time.Time     // when the owner was last sent one
}

// Open reads the stored reports. None is sent until Run.
func Open(opt Options) (m *Monitor, err error) {
	m = &Monitor{opt: opt, self: opt.DB.Identity().ID(), times: timesOf(opt.Config), news: wake.New(), lastToOwner: time.Now()}
	m.limit = rate.NewLimiter(rate.Every(m.times.minSilence), 8)
	m.returns = rate.NewLimiter(rate.Every(m.times.look), 3)
	m.checkDisk()
	m.box, err = opt.Messages.Open(message.Spec{
		Topic: topic, Mode: message.Passive, Bucket: reportBucket, Check: m.check,
		Taking: m.take, Taken: m.announce,
	})
	if err != nil {
		return nil, err
	}
	m.calls, err = opt.Messages.Open(message.Spec{Topic: callTopic, Mode: message.Passive, Mailed: true, Bucket: callBucket, Check: m.checkCall, Taken: m.takeCall})
	return m, err
}

// Run looks at the node and reports, until ctx ends. It then stores a last
// report, if there is news, for the next start to send.
func (m *Monitor) Run(ctx context.Context) error {
	m.keepReporting(ctx)
	m.Settle()
	m.save()
	return nil
}

// SetSettings has it reported that the owner's settings with this serial are in force.
func (m *Monitor) SetSettings(serial uint64) {
	m.settings.Store(serial)
	m.news.Raise()
}

// AwaitSettings has the owner asked for this node's first settings.
func (m *Monitor) AwaitSettings() {
	if !m.awaits.Swap(true) {
		m.news.Raise()
	}
}

// Settle says that the parts have had time to find their problems, and reports them.
func (m *Monitor) Settle() {
	m.mu.Lock()
	m.settled = true
	m.mu.Unlock()
	m.report()
}

// Flush gives the database's next commit when peers were heard from, which is otherwise done at each heartbeat.
func (m *Monitor) Flush() { m.opt.Contacts.save(m.knows) }

// Changed returns a channel that the next report from another node closes.
func (m *Monitor) Changed() <-chan struct{} { return m.taken.Next() }

func (m *Monitor) keepReporting(ctx context.Context) {
	look, save := time.NewTicker(m.times.look), time.NewTicker(m.times.heartbeat)
	defer look.Stop()
	defer save.Stop()
	settle := time.After(8 * m.opt.Config.RetryMin)
	for {
		problems := m.opt.Health.Changed()
		_, roster := m.opt.Fleet.Roster()
		m.report()
		select { // news comes in bursts, which one report is to cover
		case <-time.After(m.opt.Config.RetryMin):
		case <-ctx.Done():
		}
		select {
		case <-problems:
		case <-roster:
		case <-m.news:
		case <-m.opt.Contacts.news:
			_ = m.opt.DB.Sync() // else it goes with the next commit
		case <-settle:
			m.Settle()
			m.callQuiet()
		case <-look.C:
			m.checkDisk()
			for _, p := range m.opt.Peers.List() {
				if m.opt.Connected(p.ID) {
					m.opt.Contacts.Saw(p.ID)
				}
			}
			m.callQuiet()
		case <-save.C:
			m.save()
		case <-ctx.Done():
			return
		}
	}
}

func (m *Monitor) checkDisk() {
	if dir := m.opt.DB.Dir(); errors.Is(m.opt.DB.FS().Room(dir, diskMargin), durable.ErrFull) {
		m.opt.Health.Set(health.DiskFull, "", dir)
	} else {
		m.opt.Health.Clear(health.Disk, "")
	}
}

// knows reports whether a node is a peer, or a member of the fleet that this node owns.
func (m *Monitor) knows(id identity.ID) bool {
	members, _ := m.opt.Fleet.Roster()
	_, err := m.opt.Peers.Get(id)
	return err == nil || members.Active(id) && (members.Owner() == m.self || members.Owner() == id)
}

func (m *Monitor) save() {
	m.Flush()
	if err := errors.Join(m.box.Prune(m.knows), m.calls.Prune(m.knows)); err != nil {
		m.opt.Log.Warn("cannot forget the reports of nodes that have gone", "err", err)
	}
}

func (m *Monitor) check(report message.Message) error {
	members, _ := m.opt.Fleet.Roster()
	if members.Owner() != m.self || !members.Active(report.From) {
		if _, err := m.opt.Peers.Trusted(report.From); err != nil {
			return err
		}
		if len(report.Signed) > maxPlainReport {
			return message.ErrTooLarge
		}
	}
	return report.Decode(new(peerv1.Health))
}

func (m *Monitor) take(before, after message.Message, relayed time.Time) {
	at := cmp.Or(relayed, m.opt.Fleet.ReportsRead(), m.opt.Contacts.now())
	// The relay keeps only the latest report, so an owner that was away has missed some.
	earlier, later := decode(before).GetNumber(), decode(after).GetNumber()
	m.opt.Contacts.record(after.From, func(k *contact) {
		if r := &k.Reports; later > earlier && !r.Last.IsZero() {
			r.addGap(at, at.Sub(r.Last)/time.Duration(min(later-earlier, 1<<30)))
		}
		k.Reports.Last, k.Overdue = at, false
	})
}

func (m *Monitor) announce(_, after message.Message, _ time.Time) {
	m.opt.Taken(after.From, m.opt.Contacts.get(after.From).Reports.Last)
	m.taken.Raise()
}

// decode returns what a message says, or nil if there is none.
func decode(m message.Message) *peerv1.Health {
	report := new(peerv1.Health)
	if m.Signed == nil || m.Decode(report) != nil {
		return nil
	}
	return report
}

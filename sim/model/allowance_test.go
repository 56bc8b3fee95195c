package model

import (
	"net"
	"sync/atomic"
	"testing/synctest"
	"time"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

const allowance = 8_000_000

var (
	filesHeldBack   = newEffect("files waited for the allowance")
	allowanceRaised = newEffect("a raised allowance reached a camera that had spent its old one")
)

// A bill is the carrier's count of the connections that a machine makes.
type bill struct {
	bytes  atomic.Int64
	known  bool // the node has been told this count, and has lost no records since
	waived bool // for the rest of the episode
}

type billedConn struct {
	net.Conn
	bill *bill
}

func (c billedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bill.bytes.Add(int64(n))
	return n, err
}

func (c billedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.bill.bytes.Add(int64(n))
	return n, err
}

func (m *machine) isMetered() bool { return m.has[metered] && m == m.camera() }

func (m *machine) checkBill() {
	if bytes := m.bill.bytes.Load(); m.bill.known && !m.bill.waived && bytes > allowance {
		m.Fatalf("%s has spent %d bytes of an allowance of %d", m.name, bytes, allowance)
	}
}

func (m *machine) setAllowanceUsed() {
	camera := m.camera()
	camera.boot()
	if s := camera.status(); s.GetAllowance().GetSends() != "all" && s.GetQueuedFiles() > 0 {
		m.done.saw(filesHeldBack)
	}
	camera.tellUsed(int64(allowance * pick(m.world, 0, 0, 0.96, 0.975, 0.99, 1)))
}

func (m *machine) tellUsed(bytes int64) {
	err := errorOf(m.api.SetAllowanceUsed(m.ctx, &adminv1.SetAllowanceUsedRequest{Bytes: bytes}))
	m.tell("%s has used %d bytes: %v", m.name, bytes, err)
	synctest.Wait()
	m.bill.bytes.Store(bytes)
	m.bill.known = err == nil && !m.dead.Load()
}

// renewAllowance begins a new month, unless most of this one's bytes are left.
func (m *machine) renewAllowance() {
	if m.isMetered() && m.status().GetAllowance().GetUsedBytes() > allowance/4 {
		m.tellUsed(0)
	}
}

// lowerAndRaiseAllowance requires that the owner can undo an allowance which is below what has been used.
func (m *machine) lowerAndRaiseAllowance() {
	if !m.has[fleet] {
		return
	}
	camera := m.camera()
	m.calm()
	camera.tellUsed(allowance / 2)
	for _, step := range []struct {
		text  string
		bytes int64
	}{{"2 MB", 2e6}, {"8 MB", allowance}} {
		camera.allowance = step.text
		camera.configure()
		for wakes := 0; camera.status().GetAllowance().GetBytes() != step.bytes; wakes++ {
			// Files that were under way may have spent the check-ins' share, and then only every hundredth wake has one.
			if wakes == 110 {
				m.Fatalf("an allowance of %s has not reached %s in %d wakes: %v", step.text, camera.name, wakes, camera.status())
			}
			camera.cutPower()
			camera.bootSafely()
			time.Sleep(wakeLength)
		}
	}
	m.done.saw(allowanceRaised)
}

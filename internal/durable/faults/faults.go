// Package faults makes a durable.FS fail at each of its changes in turn, for tests.
package faults

import (
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/edged/edged/internal/durable"
)

// A Plan fails the nth change after Arm.
type Plan struct {
	// FS is the file system that fails.
	FS *durable.FS
	// Lasting says that all later changes fail too, until Disarm: the disk is
	// full or the process is dead. Otherwise there is one I/O error.
	Lasting bool

	mu    sync.Mutex
	armed bool
	left  int
	hit   string
}

// Each runs scenario with a failure at the first change, then the second, and
// so on until it runs without reaching one. It does so for both kinds of Plan.
func Each(t *testing.T, scenario func(*testing.T, *Plan)) {
	t.Helper()
	for _, lasting := range []bool{false, true} {
		for n := 1; ; n++ {
			p := &Plan{Lasting: lasting, left: n}
			p.FS = &durable.FS{Fault: p.fault}
			if !t.Run(fmt.Sprintf("lasting=%v/%d", lasting, n), func(t *testing.T) { scenario(t, p) }) {
				t.Fatalf("after a failure at %q", p.Hit())
			}
			if p.Hit() == "" {
				if n == 1 {
					t.Fatal("the scenario changed nothing")
				}
				break
			}
		}
	}
}

// Arm starts counting changes.
func (p *Plan) Arm() { p.arm(true) }

// Disarm lets all changes succeed.
func (p *Plan) Disarm() { p.arm(false) }

func (p *Plan) arm(armed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = armed
}

// Hit describes the first change that failed, if one has.
func (p *Plan) Hit() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hit
}

func (p *Plan) fault(op durable.Op, path string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.armed {
		return nil
	}
	if p.left--; p.left == 0 {
		p.hit = string(op) + " " + path
	}
	switch {
	case p.Lasting && p.left <= 0:
		return syscall.ENOSPC
	case p.left == 0:
		return syscall.EIO
	}
	return nil
}

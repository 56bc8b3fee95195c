package model

import (
	"context"
	"testing/synctest"
	"time"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// wakeLength is the longest that a camera which sleeps stays on to send.
const wakeLength = 10 * time.Second

var (
	flushDone        = newEffect("a flush said that it was safe to switch off")
	largeFileArrived = newEffect("files arrived that no single wake could carry")
)

func (m *machine) sleeps() bool { return m.has[sleeper] && m == m.camera() }

// flush requires that a node which calls itself done, with nothing left, has tried each file.
func (m *machine) flush(timeout time.Duration) {
	before := map[string]bool{}
	for _, s := range m.queue() {
		before[s.Id] = s.Status == admin.Queued
	}
	res, err := m.api.Flush(m.ctx, &adminv1.FlushRequest{TimeoutMs: uint32(timeout.Milliseconds())})
	m.tell("%s flushes: %v, %v", m.name, res, err)
	if !res.GetDone() || len(res.Left) > 0 || m.troubled() {
		return
	}
	m.done.saw(flushDone)
	for _, s := range m.queue() {
		// One that has been tried may have been refused or asked for just now.
		if before[s.Id] && s.Status == admin.Queued && s.Attempts == 0 {
			m.Fatalf("%s says that nothing is left, and has %v", m.name, s)
		}
	}
}

// once ends a wake as "edged --once" does.
func (m *machine) once(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(m.ctx, timeout)
	defer cancel()
	flushed, err := m.node.Once(ctx)
	m.tell("%s runs once: %+v, %v", m.name, flushed, err)
}

func (m *machine) switchOff() {
	timeout := pick(m.world, wakeLength, wakeLength/4)
	if m.chance(0.5) {
		m.flush(timeout)
	} else {
		m.once(timeout)
	}
	synctest.Wait()
	m.cutPower()
	m.off = true
}

func (m *machine) sendLargeFile() {
	camera := m.camera()
	camera.boot()
	f := camera.addFile("bin", m.noise(int(m.bandwidth*int64(wakeLength/time.Second)*5/4)), camera.chooseTarget())
	f.large = true
	camera.submit(f)
}

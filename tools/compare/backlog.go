package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// backlog queues small files for a peer that is away, restarts the sender, and lets them go.
func (b *bench) backlog() {
	header("Backlog", "sender's MB: queueing", "after a restart", "sending", "receiver's MB", "after a restart",
		"processor seconds: sender", "receiver", "sender's database, MB: queued", "delivered")
	for _, n := range []int{10_000, 100_000} {
		dir := b.folder()
		for i := range n {
			content := make([]byte, 1000)
			noise(content)
			check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%06d.bin", i)), content, 0o600))
		}
		sender, receiver, _ := b.pair(nil)
		sender.send(b.file("first", nil))
		receiver.stop()
		database := func() float64 { return float64(size(filepath.Join(sender.dir, "edged.db"))) / 1e6 }

		sender.ctl("send", dir, "--to", "receiver", "--no-wait")
		queueing, queued := sender.megabytes("VmHWM"), database()
		sender.stop()
		sender.start()
		restarted := sender.megabytes("VmHWM")
		receiver.start()
		sender.ctl("peer", "set", "receiver", "--address", receiver.Listen)
		for !bytes.Contains(sender.ctl("status"), []byte(`"queued_files":0`)) {
			time.Sleep(time.Second)
		}
		sending, receiving := sender.megabytes("VmHWM"), receiver.megabytes("VmHWM")
		sender.stop()
		receiver.stop()
		cpu := [2]time.Duration{sender.cpu, receiver.cpu}
		receiver.start()
		if !bytes.Contains(receiver.ctl("status"), []byte(`"inbox_files":`+strconv.Itoa(n+1))) {
			panic("not all of the backlog has arrived")
		}
		row("%d | %.0f | %.0f | %.0f | %.0f | %.0f | %.1f | %.1f | %.0f | %.0f", n, queueing, restarted, sending, receiving,
			receiver.megabytes("VmHWM"), cpu[0].Seconds(), cpu[1].Seconds(), queued, database())
		b.cleanUp()
		check(os.RemoveAll(dir))
	}
}

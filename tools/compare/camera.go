package main

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/edged/edged/sim/wire"
)

func (b *bench) sequence(name string) string {
	return filepath.Join(b.corpus, "sequences", "bench", name)
}

// sequences sends each source's files one at a time, on one connection.
func (b *bench) sequences() {
	header("Source", "files", "edged", "ratio", "as one backlog", "without references", "rsync -z")
	viaRsync := b.link(b.rsyncServer(), wire.Options{})
	for _, dir := range files(b.sequence("")) {
		all := files(dir)
		sender, receiver, l := b.pair(&wire.Options{})
		for _, path := range all {
			sender.send(path)
			if !bytes.Equal(must(os.ReadFile(path)), must(os.ReadFile(filepath.Join(receiver.dir, "inbox", "sender", filepath.Base(path))))) {
				panic(path + " arrived changed")
			}
		}
		ours := l.total()
		backlog := l.count(func() { sender.send(dir) }) // which is another source, by its folder
		sender.ctl("peer", "set", "receiver", "--references=false")
		alone := l.count(func() { sender.send(dir) })
		row("%s | %d | %d | %.3f | %d | %d | %d", filepath.Base(dir), size(all...), ours, float64(ours)/float64(size(all...)),
			backlog, alone, viaRsync.count(func() { rsync(dir, viaRsync.address, "-z") }))
	}
}

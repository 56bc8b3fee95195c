package main

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// previews is what each kind of watch costs a trail camera that wakes for each picture, as its allowance counts it.
func (b *bench) previews() {
	header("Camera", "watch", "sent in full", "bytes a picture", "left on the card", "after a discard", "which costs")
	for _, dir := range []string{b.sequence("trap-peru-a"), filepath.Join(b.corpus, "changes", "gamecam")} {
		pictures := files(dir)
		for _, flags := range [][]string{nil, {"--preview"}, {"--preview", "--originals", "changed"}} {
			camera, office, card := b.daemon(`allowance = "500 MB"`), b.daemon(), b.folder()
			office.ctl("peer", "add", "sender", camera.ID)
			camera.ctl("peer", "add", "receiver", office.ID, office.Listen)
			camera.ctl(append([]string{"watch", "add", card, "--to", "receiver", "--delete"}, flags...)...)
			// wake returns what has been spent so far.
			wake := func() int64 {
				camera.start()
				defer camera.stop()
				camera.ctl("flush")
				var allowance struct {
					Used int64 `json:"used_bytes"`
				}
				check(json.Unmarshal(camera.ctl("allowance"), &allowance))
				return allowance.Used
			}
			camera.stop()
			var spent int64
			for _, path := range pictures {
				check(os.WriteFile(filepath.Join(card, filepath.Base(path)), must(os.ReadFile(path)), 0o600))
				spent = wake()
			}
			left, discarding := len(files(card)), int64(0)
			if left > 0 {
				office.ctl("discard", "sender/"+filepath.Base(card))
				discarding = wake() - spent
			}
			row("%s, %d bytes a picture | %v | %d of %d | %d | %d | %d | %d", filepath.Base(dir), size(pictures...)/int64(len(pictures)), flags,
				len(files(filepath.Join(office.dir, "inbox", "sender", filepath.Base(card)))), len(pictures),
				spent/int64(len(pictures)), left, len(files(card)), discarding)
			b.cleanUp()
		}
	}
}

package node_test

import (
	"fmt"
	"testing"
)

func TestFilesArriveBothWays(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		atA, atB := map[string][]byte{}, map[string][]byte{}
		for i, content := range [][]byte{{}, {7}, noise(1, 64<<10), noise(2, 64<<10+1), noise(3, 3<<20), picture(1, 100, 70)} {
			name := fmt.Sprintf("folder/%d", i)
			a.send(b, name, content)
			b.send(a, name, content)
			atB["a/"+name], atA["b/"+name] = content, content
		}
		a.drain()
		b.drain()
		a.holds(atA)
		b.holds(atB)
	})
}
